//! Each stock's capital flow through the day.
//!
//! A point is one of the stock's own `flow` rows, and those hold running totals. So rows that were
//! never seen cost detail, and can make no point wrong.

mod file;
mod follower;
mod series;

pub(crate) use follower::Follower;
pub(crate) use series::Series;
use tickweir_schema::{Flow, Name, SymbolId};

#[derive(Default)]
pub(crate) struct Charts {
    /// Indexed by symbol id.
    stocks: Vec<Option<Series>>,
}

impl Charts {
    /// Takes a row, unless its stock has had a later one. Gives a point that is worth storing.
    #[inline]
    fn add(&mut self, row: &Flow, name: impl FnOnce(SymbolId) -> Name) -> Option<Flow> {
        if self.stocks.len() <= row.sym.index() {
            self.stocks.resize_with(row.sym.index() + 1, || None);
        }
        match &mut self.stocks[row.sym.index()] {
            Some(series) => series.add(row),
            empty => {
                *empty = Some(Series::new(name(row.sym), row));
                None
            }
        }
    }

    pub fn stocks(&self) -> impl Iterator<Item = &Series> {
        self.stocks.iter().flatten()
    }
}
