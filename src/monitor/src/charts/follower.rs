//! Reading `flow` into the charts, through laps, restarts and days.

use super::Charts;
use super::file::ChartFile;
use crate::Reader;
use crate::monitor::Shared;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;
use tickweir_client::{Error, Market, Next, Start, Subscribe, Subscription};
use tickweir_schema::{Flow, Row};
use zerocopy::{FromBytes, FromZeros, IntoBytes};

/// A reader at the writer's heels would take each cache line from it as it is written.
const PAUSE: Duration = Duration::from_millis(25);
const BATCH: usize = 512;
/// Past a million rows in one round, the stop flag and the lapped stocks get their turn.
const BATCHES_A_ROUND: usize = 2_048;

/// Follows one generation.
pub(crate) struct Follower {
    generation: u64,
    flow: Subscription<Flow>,
    rows: Vec<Flow>,
    /// Rows were missed, so a quiet stock's latest is only in the table's latest rows.
    was_lapped: bool,
    file: Option<ChartFile>,
    unstored: Vec<Flow>,
}

impl Follower {
    /// With no `data_dir` there is no journal, and a restart begins the day afresh.
    pub fn run(shared: &Shared, data_dir: Option<PathBuf>) {
        let (mut reader, mut follower) = (None, None::<Self>);
        while !shared.is_stopping() {
            let attached = shared.is_ready().then(|| Reader::follow(&mut reader, &shared.instance));
            follower = attached.flatten().and_then(|Reader { market, .. }| {
                let current = follower.take().filter(|it| it.generation == market.generation());
                // It fails if `flow` is left out or replaced, and there are then no charts.
                let start = || Self::start(market, shared, data_dir.as_deref()).ok();
                let mut follower = current.or_else(start)?;
                follower.catch_up(market, shared).ok().map(|()| follower)
            });
            std::thread::sleep(PAUSE);
        }
    }

    fn start(market: &mut Market, shared: &Shared, data_dir: Option<&Path>) -> Result<Self, Error> {
        let from_the_start = Subscribe { start: Start::DayStart, symbols: None };
        let flow = market.subscribe_with::<Flow>(Flow::TABLE, &from_the_start)?;
        let (generation, journal) = (market.generation(), market.journal());
        let totals: HashMap<_, _> =
            latest(market)?.iter().map(|it| (it.sym, it.total_amount)).collect();
        *shared.charts() = Charts::default();
        let restore = |point: &Flow| {
            // A power cut may have taken the inputs behind the last points.
            if totals.get(&point.sym).is_some_and(|&total| point.total_amount <= total) {
                shared.charts().add(point, |id| flow.name(id));
            }
        };
        let file = data_dir.and_then(|dir| or_warn(ChartFile::open(dir, journal, restore)));
        let rows = vec![Flow::new_zeroed(); BATCH];
        Ok(Self { generation, flow, rows, was_lapped: false, file, unstored: Vec::new() })
    }

    fn catch_up(&mut self, market: &mut Market, shared: &Shared) -> Result<(), Error> {
        let Self { generation, flow, rows, was_lapped, file, unstored } = self;
        let mut add = |rows: &[Flow], flow: &Subscription<Flow>| {
            let mut charts = shared.charts();
            unstored.extend(rows.iter().filter_map(|row| charts.add(row, |id| flow.name(id))));
        };
        for _ in 0..BATCHES_A_ROUND {
            match flow.poll_batch(rows.as_mut_bytes())? {
                Next::Row(count) => {
                    add(&rows[..count], flow);
                    if count < BATCH {
                        break;
                    }
                }
                Next::Lapped { .. } => *was_lapped = true,
                Next::Empty => break,
                Next::EndOfDay | Next::Restarted { .. } | Next::WriterGone => {
                    return Err(Error::WriterGone);
                }
            }
        }
        // Only now, or the ring's rows would all be out of date.
        if *was_lapped
            && let Ok(rows) = latest(market)
            && market.generation() == *generation
        {
            add(&rows, flow);
            *was_lapped = false;
        }
        file.take_if(|file| or_warn(file.append(unstored)).is_none());
        unstored.clear();
        Ok(())
    }
}

fn latest(market: &mut Market) -> Result<Vec<Flow>, Error> {
    let rows = market.cut(Flow::TABLE)?.rows;
    Ok(rows.chunks(size_of::<Flow>()).flat_map(Flow::read_from_bytes).collect())
}

fn or_warn<T>(outcome: io::Result<T>) -> Option<T> {
    let warn = |error: &io::Error| {
        tracing::warn!("the dashboard's charts cannot be stored for a restart: {error}");
    };
    outcome.inspect_err(warn).ok()
}
