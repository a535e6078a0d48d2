//! Keeping a gateway's trading days apart from one another.
//!
//! A gateway starts its next day at an hour of its own choosing. Until then it would resend all of
//! yesterday to a pipeline that has begun a new day; and if the pipeline's day holds yesterday's
//! ticks when it does, the new ones would be taken for duplicates.

use crate::day::Day;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use tickweir_journal::DayJournal;
use tickweir_schema::{Tick, Timestamp};

const FILE: &str = "gateway.toml";

/// How far a channel got, on which trading day.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(super) struct Reached {
    pub channel: i32,
    /// Counted from 1970, in Beijing.
    pub day: i64,
    pub seq: i64,
}

pub(super) fn reached_by(day: &Day) -> Vec<Reached> {
    let lanes = day.sequencer.szse_reached().filter(|(_, time, _)| !time.is_null());
    lanes.map(|(channel, time, seq)| Reached { channel, day: trading_day(time), seq }).collect()
}

fn trading_day(time: Timestamp) -> i64 {
    time.0.saturating_add(Timestamp::BEIJING_OFFSET).div_euclid(Timestamp::DAY)
}

/// What the last day that had SZSE ticks ended with. It is kept beside that day's journal.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Ended {
    format: u32,
    pub channels: Vec<Reached>,
}

impl Ended {
    pub fn new(channels: Vec<Reached>) -> Self {
        Self { format: 1, channels }
    }

    pub fn load(days: &[DayJournal]) -> Self {
        let read = |day: &DayJournal| {
            toml::from_str(&std::fs::read_to_string(day.dir.join(FILE)).ok()?).ok()
        };
        days.iter().rev().find_map(read).unwrap_or_default()
    }

    pub fn save(&self, dir: &Path) -> std::io::Result<()> {
        // Synced before the seal, or after a power cut the next day would take these ticks again.
        let mut file = File::create(dir.join(FILE))?;
        file.write_all(toml::to_string(self).expect("plain numbers").as_bytes())?;
        file.sync_all()?;
        File::open(dir)?.sync_all()
    }
}

#[derive(Debug, PartialEq)]
pub(super) enum Belongs {
    Today,
    /// An ended day has it already.
    Earlier,
    /// The channel counts from 1 again, on a later date.
    Later,
}

pub(super) struct Sorter {
    ended: BTreeMap<i32, Reached>,
    today: BTreeMap<i32, Reached>,
    /// For a channel that is not in `today` yet: the day of its last tick, for the next to confirm.
    unconfirmed: BTreeMap<i32, i64>,
    /// The last tick seemed to be a later day's. One wild stamp must not end the day.
    suspected: bool,
}

impl Sorter {
    pub fn new(ended: &[Reached], today: &[Reached]) -> Self {
        let by_channel =
            |all: &[Reached]| all.iter().map(|reached| (reached.channel, *reached)).collect();
        Self {
            ended: by_channel(ended),
            today: by_channel(today),
            unconfirmed: BTreeMap::new(),
            suspected: false,
        }
    }

    #[inline]
    pub fn sort(&mut self, tick: &Tick) -> Belongs {
        let (channel, day, seq) = (tick.channel, trading_day(tick.time), tick.seq);
        if self.ended.get(&channel).is_some_and(|ended| day == ended.day && seq <= ended.seq) {
            return Belongs::Earlier;
        }
        let Some(today) = self.today.get_mut(&channel) else {
            if self.unconfirmed.insert(channel, day) == Some(day) {
                self.today.insert(channel, Reached { channel, day, seq });
            }
            return Belongs::Today;
        };
        let starts_again = day > today.day && seq <= today.seq;
        today.seq = today.seq.max(seq);
        let was_suspected = std::mem::replace(&mut self.suspected, starts_again);
        if starts_again && was_suspected { Belongs::Later } else { Belongs::Today }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sorts ticks given as day and sequence number, and says where the last belongs.
    fn last_of(ticks: &[(i64, i64)]) -> Belongs {
        let mut sorter = Sorter::new(&[Reached { channel: 1, day: 8, seq: 50 }], &[]);
        let tick = |&(day, seq)| Tick {
            time: Timestamp(day * Timestamp::DAY),
            channel: 1,
            seq,
            ..Tick::NULL
        };
        ticks.iter().map(|at| sorter.sort(&tick(at))).collect::<Vec<_>>().pop().unwrap()
    }

    #[test]
    fn only_numbers_that_start_again_on_a_later_date_end_the_day() {
        assert_eq!(last_of(&[(8, 50)]), Belongs::Earlier);
        assert_eq!(last_of(&[(8, 51)]), Belongs::Today);
        assert_eq!(last_of(&[(9, 1), (9, 2), (9, 3), (10, 1), (10, 2)]), Belongs::Later);
        // One wild stamp, first or later, and then ticks that are resent.
        assert_eq!(last_of(&[(0, 1), (9, 2), (9, 5), (9, 3), (9, 4)]), Belongs::Today);
        assert_eq!(last_of(&[(9, 1), (9, 2), (9, 5), (99, 3), (9, 4)]), Belongs::Today);
    }
}
