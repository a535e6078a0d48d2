//! SZSE gateway connections. Each is a thread that pushes like any other producer.

use super::trading_day::{Belongs, Ended, Sorter, reached_by};
use crate::Config;
use crate::day::Day;
use crate::error::Result;
use crate::meter::{Counter, Meter};
use crate::stages::guarded;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use tickweir_client::{Producer, Sequencing};
use tickweir_schema::{Name, Tick};
use tickweir_szse::{Downstream, Note, Port};

pub(super) struct Gateways {
    /// The flags guard no data, so they are relaxed.
    stop: Arc<AtomicBool>,
    next_day: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Gateways {
    /// Asks each gateway for what the day does not have yet.
    pub fn start(config: &Config, day: &Day, ended: &Ended) -> Result<Self> {
        let mut gateways =
            Self { stop: Arc::default(), next_day: Arc::default(), threads: Vec::new() };
        for gateway in config.szse.iter().cloned() {
            let mut producer = Producer::connect(config.instance.as_str(), Duration::ZERO)?;
            producer.set_sequencing(Sequencing::Gapless);
            let (stop, alarm) = (gateways.stop.clone(), day.alarm().clone());
            day.meter.add(Counter::GatewaysDown, 1);
            let mut feed = Feed {
                is_up: false,
                producer,
                stop: stop.clone(),
                meter: day.meter.clone(),
                address: gateway.address.clone(),
                sorter: Sorter::new(&ended.channels, &reached_by(day)),
                next_day: gateways.next_day.clone(),
            };
            let resume = day.sequencer.szse_complete();
            let work = move || {
                guarded("szse", || Ok(tickweir_szse::run(&gateway, &resume, &mut feed, &stop)?))
                    .unwrap_or_else(|error| alarm.raise(error));
            };
            gateways.threads.push(
                thread::Builder::new()
                    .name("szse".to_owned())
                    .spawn(work)
                    .expect("a thread for the gateway"),
            );
        }
        Ok(gateways)
    }

    /// Whether a gateway has begun a later trading day than the one that this day holds.
    pub fn are_on_next_day(&self) -> bool {
        self.next_day.load(Relaxed)
    }
}

impl Drop for Gateways {
    fn drop(&mut self) {
        self.stop.store(true, Relaxed);
        self.threads.drain(..).for_each(|thread| thread.join().expect("its panics are caught"));
    }
}

struct Feed {
    is_up: bool,
    producer: Producer,
    stop: Arc<AtomicBool>,
    meter: Arc<Meter>,
    address: String,
    sorter: Sorter,
    next_day: Arc<AtomicBool>,
}

impl Feed {
    fn set_up(&mut self, is_up: bool) {
        let counter = |is_up| if is_up { Counter::GatewaysUp } else { Counter::GatewaysDown };
        if std::mem::replace(&mut self.is_up, is_up) != is_up {
            self.meter.subtract(counter(!is_up), 1);
            self.meter.add(counter(is_up), 1);
        }
    }

    #[inline]
    fn push(&mut self, name: &Name, tick: &Tick) {
        // A tick that is left out at a stop is asked for again at the next start.
        let mut backoff = tickweir_client::Backoff::default();
        while !self.producer.has_room_for_tick() {
            if self.stop.load(Relaxed) {
                return;
            }
            backoff.snooze();
        }
        self.producer.push_tick(name, tick).expect("there is room, and `tick` is an input");
    }
}

impl Downstream for Feed {
    #[inline]
    fn tick(&mut self, name: &Name, tick: &Tick) {
        match self.sorter.sort(tick) {
            // The next day asks for whatever is left out meanwhile.
            Belongs::Later => self.next_day.store(true, Relaxed),
            Belongs::Today if !self.next_day.load(Relaxed) => self.push(name, tick),
            Belongs::Today | Belongs::Earlier => {}
        }
    }

    fn note(&mut self, note: Note) {
        if note.is_warning() {
            tracing::warn!("{}: {note}", self.address);
        } else if !matches!(note, Note::ResendAsked { .. }) {
            tracing::info!("{}: {note}", self.address);
        }
        if let Note::Connected { port: Port::RealTime }
        | Note::Disconnected { port: Port::RealTime, .. } = note
        {
            self.set_up(matches!(note, Note::Connected { .. }));
        }
        match note {
            Note::Connected { .. } => self.meter.add(Counter::GatewayConnects, 1),
            Note::Disconnected { .. } => self.meter.add(Counter::GatewayDisconnects, 1),
            Note::BadFrame { .. } => self.meter.add(Counter::GatewayBadFrames, 1),
            Note::ResendAsked { .. } => self.meter.add(Counter::GatewayResends, 1),
            // The sequencer rejects this stand-in, and stops waiting for its number.
            Note::Undecodable { channel, seq, .. } => {
                self.push(&Name::NULL, &Tick { channel, seq, ..Tick::NULL })
            }
            Note::ResendRefused { .. } | Note::NewDay { .. } => {}
        }
    }
}
