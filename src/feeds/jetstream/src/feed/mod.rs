//! Reading the stream for a downstream pipeline, on a thread of its own.

mod cursor;
mod place;

pub use place::{Bookmark, Place};

use crate::broker::{Broker, Health, keep_trying};
use crate::error::{Failure, Result, refuse};
use crate::message::{Body, DayId, Head, Input, Malformed, Merged, Span};
use crate::{Error, FeedConfig};
use bytes::Bytes;
use cursor::Cursor;
use jiff::civil::Date;
use place::{Lack, Verdict};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use tickweir_schema::Symbols;
use tokio::sync::mpsc::{self, error::TryRecvError};

/// Batches that may wait for the pipeline, of up to 5 MB each.
const QUEUE: usize = 8;
/// After this long, a part that has not come is asked for by its number.
const PART_PATIENCE: Duration = Duration::from_secs(2);

/// What a downstream is to do next.
#[expect(clippy::large_enum_variant, reason = "nearly every event is a batch")]
pub enum Event {
    Batch(Batch),
    /// End the open day: the stream has gone on to a later one, and lacks what the text says.
    Lost(String),
    /// Discard the open day: the origin has, and its batches come again from the start.
    Replaced,
}

/// Inputs that the downstream does not have yet, in the origin's order.
pub struct Batch {
    /// If it begins a day.
    pub opening: Option<Opening>,
    pub names: Symbols,
    pub inputs: Vec<Input>,
    pub rows: Vec<u8>,
    /// To be journalled after the inputs.
    pub bookmark: Option<Bookmark>,
    pub ends_day: bool,
}

pub struct Opening {
    pub date: Date,
    /// The origin's settings that affect results, as TOML.
    pub settings: String,
    /// To be journalled before the inputs.
    pub bookmark: Bookmark,
}

/// Reads until it is dropped, day after day, through any outage of the broker.
pub struct Feed {
    events: mpsc::Receiver<Event>,
    /// It guards no data, so it is relaxed.
    stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<Result<(), Error>>>,
}

impl Feed {
    /// A new downstream passes over a day that ended before `today`.
    pub fn start(config: FeedConfig, place: Place, today: Date, health: Arc<Health>) -> Self {
        let ((sender, events), stop) = (mpsc::channel(QUEUE), Arc::<AtomicBool>::default());
        let stopping = stop.clone();
        let work = move || {
            let mut reader = Reader { config: &config, place, today, health: &health, sender };
            keep_trying(&config.access(), &stopping, &health, async |broker| {
                reader.serve(broker).await
            })
        };
        let thread = thread::Builder::new().name("jetstream".to_owned()).spawn(work);
        Self { events, stop, thread: Some(thread.expect("a thread for the feed")) }
    }

    /// Never waits.
    #[inline]
    pub fn poll(&mut self) -> Result<Option<Event>, Error> {
        match self.events.try_recv() {
            Ok(event) => Ok(Some(event)),
            Err(TryRecvError::Empty) => Ok(None),
            Err(TryRecvError::Disconnected) => match self.thread.take().map(JoinHandle::join) {
                Some(Ok(Err(error))) => Err(error),
                _ => refuse!("the JetStream feed's thread died"),
            },
        }
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        // Whatever it was about to report, the next feed will find again.
        drop(self.thread.take().map(JoinHandle::join));
    }
}

struct Reader<'a> {
    config: &'a FeedConfig,
    /// Moves only together with the event that it accounts for, with no `await` between.
    place: Place,
    today: Date,
    health: &'a Health,
    sender: mpsc::Sender<Event>,
}

impl Reader<'_> {
    async fn serve(&mut self, broker: &Broker<'_>) -> Result<()> {
        let start = self.find_start(broker).await?;
        let mut heads = Cursor::open(broker, broker.head_subject(), start).await?;
        broker.note_up();
        let mut parts = Vec::new();
        let mut has_looked_back = false;
        loop {
            let message = heads.next().await?;
            self.health.behind.store(message.pending, Relaxed);
            let Some(head) =
                self.sound(broker, message.sequence, Head::decode(&message.payload))?
            else {
                continue;
            };
            loop {
                match self.place.judge(&head.span, self.config.from) {
                    Verdict::Skip => parts.clear(),
                    Verdict::Take => {
                        let taken = self.take(broker, message.sequence, &head, &mut parts).await?;
                        has_looked_back &= !taken;
                    }
                    Verdict::Replaced => {
                        self.replace(&head.span.stamp.day).await?;
                        continue;
                    }
                    Verdict::Lacks(lack) => {
                        let newest = newest(broker).await?.map_or(head.span, |(_, span)| span);
                        let day = match lack {
                            Lack::Inputs => self.place.mark.day,
                            Lack::StartOfDay => head.span.stamp.day,
                            Lack::WholeDays => head.span.stamp.previous,
                        };
                        // The day may have been published again, or the stream made again.
                        let start = if newest.stamp.day == day { newest.stamp.start } else { 1 };
                        if start <= message.sequence
                            && std::mem::replace(&mut has_looked_back, true)
                        {
                            self.give_up(broker, lack, day, message.sequence, &head.span, &newest)
                                .await?;
                            continue;
                        }
                        heads = Cursor::open(broker, broker.head_subject(), start).await?;
                        parts.clear();
                    }
                }
                break;
            }
        }
    }

    /// The sequence number to read heads from.
    async fn find_start(&mut self, broker: &Broker<'_>) -> Result<u64> {
        let (first, wanted) = (broker.info().await?.state.first_sequence, self.place.mark.sequence);
        let Some((last, span)) = newest(broker).await? else {
            if self.place.taken.is_some() && wanted < first {
                // There is no head yet to say what they held.
                tracing::warn!(
                    "stream `{}` has dropped messages {wanted} to {} before they were read",
                    broker.name,
                    first - 1
                );
            }
            return Ok(1);
        };
        if !self.place.is_new() || self.config.from.is_some() {
            return Ok(wanted.min(last));
        }
        let day = span.stamp.day;
        let is_past = span.ends_day == 1 && day.date() < Some(self.today);
        self.place.pass(if is_past { day } else { DayId::before(&day) });
        self.place.mark.sequence = if is_past { last } else { span.stamp.start };
        Ok(self.place.mark.sequence)
    }

    /// A malformed message is passed over. If it held anything, the next head shows the lack.
    fn sound<T>(
        &self,
        broker: &Broker<'_>,
        sequence: u64,
        decoded: Result<T, Malformed>,
    ) -> Result<Option<T>> {
        let Err(problem) = decoded else { return Ok(decoded.ok()) };
        let text = format!("message {sequence} of stream `{}`: {problem}", broker.name);
        if let Malformed::Format(_) = problem {
            refuse!("cannot read {text}");
        }
        tracing::warn!("passing over {text}");
        self.health.bad_messages.fetch_add(1, Relaxed);
        Ok(None)
    }

    /// Gathers the batch whose head is message `sequence`, and says whether it was whole.
    async fn take(
        &mut self,
        broker: &Broker<'_>,
        sequence: u64,
        head: &Head<'_>,
        cursors: &mut Vec<Option<Cursor>>,
    ) -> Result<bool> {
        let (channels, span) = (&self.config.channels, &head.span);
        let Some(mut merged) = self.sound(broker, sequence, Merged::new(head))? else {
            return Ok(false);
        };
        cursors.resize_with(channels.filters().len(), || None);
        for (listing, sequence) in head.parts.iter().zip(sequence + 1..) {
            let Some(filter) = channels.find(listing.channel) else { continue };
            let cursor = match &mut cursors[filter] {
                Some(cursor) => cursor,
                unopened => {
                    let subject = broker.subject(channels.filters()[filter]);
                    unopened.insert(Cursor::open(broker, subject, sequence).await?)
                }
            };
            let added = match await_part(broker, cursor, sequence).await? {
                Some(part) if listing.is_of(&part) => {
                    Body::of_part(&part).and_then(|part| merged.add_part(part))
                }
                _ => Err(Malformed::Other("it is gone, or is not the part that its head lists")),
            };
            if self.sound(broker, sequence, added)?.is_none() {
                return Ok(false);
            }
        }

        let permit = self.sender.reserve().await.map_err(|_| Failure::Stopped)?;
        let bookmark = |inputs, sequence| Bookmark::new(channels, span.stamp.day, inputs, sequence);
        let opening = self.place.taken.is_none().then(|| {
            self.place = Place::within(bookmark(0, sequence), 0);
            Opening {
                date: head.date,
                settings: head.settings.to_owned(),
                bookmark: self.place.mark,
            }
        });
        // Batches may be cut otherwise than when the journal took the inputs that it has.
        let (mut taken, Merged { names, places, rows }) = (self.place.taken.unwrap_or(0), merged);
        let before_mark = (self.place.mark.inputs - span.from.inputs) as usize;
        let is_held = |_: &Input| taken.checked_sub(1).map(|rest| taken = rest).is_some();
        let mut inputs = Vec::with_capacity(places.len());
        inputs.extend(places.into_iter().skip(before_mark).flatten().skip_while(is_held));
        let mark = bookmark(span.to.inputs, sequence + 1 + head.parts.len() as u64);
        let ends_day = span.ends_day == 1;
        self.place = if ends_day { Place::after(mark) } else { Place::within(mark, taken) };
        let bookmark = (taken == 0 && !ends_day).then_some(mark);
        permit.send(Event::Batch(Batch { opening, names, inputs, rows, bookmark, ends_day }));
        Ok(true)
    }

    async fn replace(&mut self, later: &DayId) -> Result<()> {
        self.sender.send(Event::Replaced).await.map_err(|_| Failure::Stopped)?;
        self.place.pass(DayId::before(later));
        Ok(())
    }

    /// What the stream lacks of its newest day is an error, since the bridge can publish it again.
    /// An earlier day is left behind with a warning.
    async fn give_up(
        &mut self,
        broker: &Broker<'_>,
        lack: Lack,
        day: DayId,
        sequence: u64,
        head: &Span,
        newest: &Span,
    ) -> Result<()> {
        let (next, last) = (self.place.mark.inputs + 1, head.from.inputs);
        let lost = match lack {
            Lack::Inputs if head.stamp.day == day => {
                format!("inputs {next} to {last} of the origin's day {day}")
            }
            Lack::Inputs => format!("the origin's day {day} from input {next} on"),
            Lack::StartOfDay => format!("inputs 1 to {last} of the origin's day {day}"),
            Lack::WholeDays => {
                format!("the origin's day {day}, and any other since the last one taken")
            }
        };
        let lost = match self.place.taken {
            Some(taken @ 1..) => format!("{lost}, but for the first {taken} that are wanted here"),
            _ => lost,
        };
        let text = format!("stream `{}` lacks {lost}, before its message {sequence}", broker.name);
        if newest.stamp.day == day {
            let instead = match lack {
                Lack::Inputs => "run `tickweir end-day` here",
                _ => "set `from` to a later date",
            };
            refuse!(
                "{text}. Run `tickweir bridge --republish` at the origin and start again; or, to do \
                 without the rest of that day, {instead}"
            );
        }
        if lack == Lack::Inputs {
            if newest.stamp.day.has_name_of(&day) {
                return self.replace(&newest.stamp.day).await;
            }
            let event = Event::Lost(format!("the stream lacks {lost}"));
            self.sender.send(event).await.map_err(|_| Failure::Stopped)?;
        }
        self.place.pass(day);
        tracing::warn!("{text}; going on to the next day");
        self.health.losses.fetch_add(1, Relaxed);
        Ok(())
    }
}

/// The stream's last head, if it is sound.
async fn newest(broker: &Broker<'_>) -> Result<Option<(u64, Span)>> {
    let last = broker.last_head().await?;
    Ok(last.and_then(|last| Some((last.sequence, Head::decode(&last.payload).ok()?.span))))
}

/// `None` if the stream has passed `sequence` and does not have it.
async fn await_part(
    broker: &Broker<'_>,
    cursor: &mut Cursor,
    sequence: u64,
) -> Result<Option<Bytes>> {
    loop {
        if let Ok(part) = tokio::time::timeout(PART_PATIENCE, cursor.find(sequence)).await {
            return part;
        }
        // Otherwise the bridge stopped in the middle of the batch, and the next will finish it.
        if broker.info().await?.state.last_sequence >= sequence {
            return Ok(broker.message(sequence).await?.map(|message| message.payload));
        }
    }
}
