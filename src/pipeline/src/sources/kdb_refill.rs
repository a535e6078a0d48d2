//! A data directory's journals, as the kdb+ log is refilled from them.

use crate::{Consumer, ConsumerError, Followed, Follower, Output};
use jiff::civil::Date;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use tickweir_kdb::log::{Derived, Journal, Journals, Step};
use tickweir_schema::{Schema, Symbols, Zone};

pub fn kdb_journals(data_dir: PathBuf) -> Journals {
    Arc::new(move |id, tables| {
        let days = tickweir_journal::days(&data_dir).map_err(|error| error.to_string())?;
        let day = days.iter().rev().find(|day| day.id().is_ok_and(|own| own == id));
        let rows = Arc::new(Mutex::new(Derived::default()));
        let output = Output { tables, consumer: rows.clone() };
        let follower = Follower::open(day.ok_or("its journal is gone")?, &output);
        Ok(Box::new(Refilling { follower: follower.map_err(|error| error.to_string())?, rows }))
    })
}

struct Refilling {
    follower: Follower,
    /// The caller's, lent for the length of a step.
    rows: Arc<Mutex<Derived>>,
}

impl Journal for Refilling {
    fn step(&mut self, rows: &mut Derived) -> Result<Step, String> {
        let mut swap =
            || std::mem::swap(rows, &mut self.rows.lock().unwrap_or_else(PoisonError::into_inner));
        swap();
        let followed = self.follower.poll();
        swap();
        Ok(match followed.map_err(|error| error.to_string())? {
            Followed::Batch => Step::Batch,
            Followed::CaughtUp => Step::CaughtUp,
            Followed::Ended => Step::Ended,
        })
    }
}

impl Consumer for Derived {
    fn start_day(&mut self, _: Date, _: &[Schema], _: &Zone) -> Result<(), ConsumerError> {
        Ok(())
    }

    fn row(
        &mut self,
        table: usize,
        ring: usize,
        row: &[u8],
        symbols: &Symbols,
    ) -> Result<(), ConsumerError> {
        self.push(table, ring, row, symbols);
        Ok(())
    }
}
