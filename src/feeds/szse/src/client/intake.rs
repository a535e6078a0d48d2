//! What the client does with messages: passes ticks on, and keeps count of what is missing.

use super::holes::Holes;
use super::{Downstream, Note, Port};
use crate::codec::{ChannelHeartbeat, Decoder, Message, Resend};
use crate::link::Link;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, Instant};
use tickweir_schema::{Fault, Name, Tick, Timestamp};

/// Stocks, funds and convertibles. Other channels have heartbeats too, but other messages.
const CASH_CHANNELS: Range<u16> = 2010..2040;
const MAX_REQUESTS: usize = 64;
/// How long requests may bring nothing before they count as lost.
const PATIENCE: Duration = Duration::from_millis(500);

struct Channel {
    number: u16,
    holes: Holes,
    /// The day of its last real-time tick, counted from the epoch.
    day: Option<i64>,
    /// No tick has come on the present real-time connection.
    rejoined: bool,
}

impl Channel {
    fn new(number: u16, held: i64) -> Self {
        Self { number, holes: Holes::after(held), day: None, rejoined: true }
    }

    /// Far enough back that neither a duplicate nor a lagging gateway explains it.
    fn is_far_back(&self, seq: i64) -> bool {
        2 * seq < self.holes.highest()
    }

    /// A new date alone is not enough, since it may be one wild stamp.
    fn is_new_day(&self, seq: i64, day: i64) -> bool {
        match self.day {
            Some(known) => known != day && (self.rejoined || seq <= self.holes.highest()),
            None => self.is_far_back(seq),
        }
    }
}

pub(super) struct Intake<'a, D> {
    pub downstream: &'a mut D,
    decoder: Decoder,
    wanted: &'a [u16],
    channels: Vec<Channel>,
    /// Unanswered, in the order in which the gateway serves them.
    requests: VecDeque<Resend>,
    progressed: bool,
    last_progress: Instant,
    /// Set when a day ends with requests under way: their answers would fill the wrong holes.
    pub requests_are_stale: bool,
}

impl<'a, D: Downstream> Intake<'a, D> {
    pub fn new(wanted: &'a [u16], resume: &[(i32, i64)], downstream: &'a mut D) -> Self {
        let resumed =
            |&(number, held): &(i32, i64)| Some(Channel::new(number.try_into().ok()?, held));
        Self {
            downstream,
            decoder: Decoder::default(),
            wanted,
            channels: resume.iter().filter_map(resumed).collect(),
            requests: VecDeque::new(),
            progressed: false,
            last_progress: Instant::now(),
            requests_are_stale: false,
        }
    }

    #[inline]
    pub fn message(&mut self, port: Port, message: Message) {
        match message {
            Message::Order(order) => {
                let decoded = self.decoder.order(order);
                self.tick(port, order.channel.get(), order.seq.get(), &decoded);
            }
            Message::Execution(execution) => {
                let decoded = self.decoder.execution(execution);
                self.tick(port, execution.channel.get(), execution.seq.get(), &decoded);
            }
            Message::ChannelHeartbeat(heartbeat) if port == Port::RealTime => {
                self.channel_heartbeat(heartbeat);
            }
            Message::Resend(answer) => self.answer(answer),
            Message::Reject(reject) => {
                let reason = format!("reason {}: {}", reject.reason, reject.text);
                self.downstream.note(Note::ResendRefused { reason });
                self.end_requests(1);
            }
            _ => {}
        }
    }

    #[inline]
    fn tick(&mut self, port: Port, number: u16, seq: i64, decoded: &Result<(Name, Tick), Fault>) {
        let Some(index) = self.channel(number) else { return };
        if port == Port::Resend {
            self.progressed = true;
        } else if let Ok((_, tick)) = decoded {
            let day = (tick.time.0 + Timestamp::BEIJING_OFFSET) / Timestamp::DAY;
            if self.channels[index].is_new_day(seq, day) {
                self.start_day(index);
            }
            (self.channels[index].day, self.channels[index].rejoined) = (Some(day), false);
        }
        if (1..=Tick::MAX_SEQ).contains(&seq) {
            self.channels[index].holes.received(seq);
        }
        match *decoded {
            Ok((ref name, ref tick)) => self.downstream.tick(name, tick),
            Err(fault) => {
                self.downstream.note(Note::Undecodable { channel: number.into(), seq, fault })
            }
        }
    }

    fn channel_heartbeat(&mut self, heartbeat: &ChannelHeartbeat) {
        let (number, last) = (heartbeat.channel.get(), heartbeat.last_seq.get());
        let has_ticks = CASH_CHANNELS.contains(&number)
            || self.wanted.contains(&number)
            || self.channels.iter().any(|channel| channel.number == number);
        if has_ticks
            && (0..=Tick::MAX_SEQ).contains(&last)
            && let Some(index) = self.channel(number)
        {
            if self.channels[index].is_far_back(last) {
                self.start_day(index);
            }
            self.channels[index].holes.exists(last);
        }
    }

    /// `None` for a channel that is not wanted.
    #[inline]
    fn channel(&mut self, number: u16) -> Option<usize> {
        if !self.wanted.is_empty() && !self.wanted.contains(&number) {
            return None;
        }
        self.channels.iter().position(|channel| channel.number == number).or_else(|| {
            self.channels.push(Channel::new(number, 0));
            Some(self.channels.len() - 1)
        })
    }

    #[cold]
    fn start_day(&mut self, index: usize) {
        let number = self.channels[index].number;
        self.channels[index] = Channel::new(number, 0);
        self.requests_are_stale |= self.requests.iter().any(|request| request.channel == number);
        self.downstream.note(Note::NewDay { channel: number.into() });
    }

    fn answer(&mut self, answer: &Resend) {
        self.progressed = true;
        let Resend { channel, first, last, status, text, .. } = *answer;
        if !matches!(status, Resend::COMPLETE | Resend::PARTIAL) {
            let meaning = if status == Resend::FORBIDDEN { "forbidden" } else { "unavailable" };
            let reason =
                format!("ticks {first} to {last} of channel {channel} are {meaning} {text}");
            self.downstream.note(Note::ResendRefused { reason: reason.trim_end().to_owned() });
        }
        // Requests before the one answered have lost their own answers.
        let answered = |request: &Resend| (request.channel, request.first) == (channel, first);
        if let Some(index) = self.requests.iter().position(answered) {
            self.end_requests(index + 1);
        }
    }

    fn end_requests(&mut self, count: usize) {
        let now = Instant::now();
        for request in self.requests.drain(..count.min(self.requests.len())) {
            let channel =
                self.channels.iter_mut().find(|channel| request.channel == channel.number);
            if let Some(channel) = channel {
                channel.holes.request_ended(request.first.get()..=request.last.get(), now);
            }
        }
    }

    pub fn disconnected(&mut self, port: Port) {
        match port {
            Port::RealTime => self.channels.iter_mut().for_each(|channel| channel.rejoined = true),
            Port::Resend => {
                self.end_requests(usize::MAX);
                self.requests_are_stale = false;
            }
        }
    }

    /// Gives up on requests that have brought nothing for too long, and says whether it did.
    pub fn expire_requests(&mut self) -> bool {
        if std::mem::take(&mut self.progressed) || self.requests.is_empty() {
            self.last_progress = Instant::now();
        }
        let expired = self.last_progress.elapsed() > PATIENCE;
        if expired {
            self.end_requests(usize::MAX);
            self.last_progress = Instant::now();
        }
        expired
    }

    /// Asks for the holes that are due, with a fair share of the requests for each channel.
    pub fn ask(&mut self, link: &mut Link) {
        let (now, share) = (Instant::now(), MAX_REQUESTS.div_ceil(self.channels.len().max(1)));
        for Channel { number, holes, .. } in &mut self.channels {
            let under_way =
                self.requests.iter().filter(|request| request.channel == *number).count();
            for hole in holes.due(now).take(share.saturating_sub(under_way)) {
                let (first, last) = hole.into_inner();
                let request = Resend::request(*number, first, last);
                link.send(&request);
                self.requests.push_back(request);
                self.downstream.note(Note::ResendAsked { channel: (*number).into(), first, last });
            }
        }
    }
}
