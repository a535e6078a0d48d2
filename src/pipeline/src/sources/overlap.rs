//! Keeping a date's second journal from repeating ticks of its first.

use crate::error::{Result, refuse};
use foldhash::HashMap;
use tickweir_journal::{DayJournal, Record};
use tickweir_schema::{Exchange, NULL_I32, NULL_I64, Name, Symbols, Tick, Timestamp};

/// What some journals hold.
#[derive(Default)]
pub(super) struct Overlap {
    /// A bit for each sequence number, by exchange, channel and word.
    numbers: HashMap<(Exchange, i32, i64), u64>,
    /// Each stock's first and last time, and whether all its ticks have a channel and a number.
    spans: HashMap<Name, (Timestamp, Timestamp, bool)>,
}

fn is_numbered(tick: &Tick) -> bool {
    tick.channel != NULL_I32 && tick.seq != NULL_I64
}

fn place(name: &Name, tick: &Tick) -> ((Exchange, i32, i64), u64) {
    ((Exchange::of_symbol(name.bytes()), tick.channel, tick.seq >> 6), 1 << (tick.seq & 63))
}

impl Overlap {
    pub fn of(journals: &[DayJournal]) -> Result<Option<Self>> {
        let mut held = Self::default();
        for journal in journals {
            let (mut reader, mut names) = (journal.open()?, vec![Name::NULL]);
            while let Some(record) = reader.next_record()? {
                match record {
                    Record::Symbol(name) => names.push(name),
                    Record::Tick { tick, .. } => {
                        held.add(names.get(tick.sym.index()).unwrap_or(&Name::NULL), &tick)
                    }
                    _ => {}
                }
            }
        }
        Ok((!held.spans.is_empty()).then_some(held))
    }

    fn add(&mut self, name: &Name, tick: &Tick) {
        let (first, last, numbered) =
            self.spans.entry(*name).or_insert((tick.time, tick.time, true));
        (*first, *last) = (tick.time.min(*first), tick.time.max(*last));
        *numbered &= is_numbered(tick);
        if is_numbered(tick) {
            let (word, bit) = place(name, tick);
            *self.numbers.entry(word).or_default() |= bit;
        }
    }

    /// Refuses a tick that is held or, where there are no numbers to tell by, that may be.
    pub fn check(&self, ticks: &[Tick], symbols: &Symbols) -> Result<()> {
        for tick in ticks {
            let name = symbols.name(tick.sym);
            let Some(&(first, last, numbered)) = self.spans.get(name) else { continue };
            let held = if numbered && is_numbered(tick) {
                let (word, bit) = place(name, tick);
                self.numbers.get(&word).is_some_and(|bits| bits & bit != 0)
            } else {
                (first..=last).contains(&tick.time)
            };
            if held {
                refuse!(
                    "the data directory already has these ticks of {name}, from other input. Give \
                     exactly the same files as before, only new ticks, or another --data-dir"
                );
            }
        }
        Ok(())
    }
}
