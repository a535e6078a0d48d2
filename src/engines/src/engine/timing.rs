//! How a table's rows are ordered in time, which decides the clock that its readers can keep.

use super::Blueprint;
use super::intake::{Intake, TimeColumn};
use tickweir_schema::TableId;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Timing {
    /// In order within each lane, whose clock comes with the row.
    /// A prompt table's row never waits for a later tick of its stock.
    Market { has_orders: bool, is_prompt: bool },
    /// Roughly in order, with no clock but the rows' own times.
    Own,
    /// An engine's output: in order within each of its keys, with a promise in place of the clock.
    Promised { has_lanes: bool, keys: Vec<String> },
    /// In order within each key at best.
    Unordered,
}

impl Timing {
    pub fn of_table(id: usize) -> Self {
        match TableId(id as u16) {
            TableId::TICK | TableId::RESTORED => {
                Self::Market { has_orders: true, is_prompt: false }
            }
            TableId::TRADE | TableId::ORDER_FILL | TableId::FLOW => {
                Self::Market { has_orders: false, is_prompt: true }
            }
            TableId::FLOW_60M | TableId::REJECTED => Self::Own,
            _ if id < TableId::BUILT_IN => Self::Market { has_orders: false, is_prompt: false },
            _ => Self::Own,
        }
    }

    /// A clock that comes with a row speaks only of its column `time`.
    pub(super) fn of_input(blueprint: Blueprint, side: usize, intake: &Intake) -> Self {
        let table = blueprint.inputs[side];
        let is_usual = |time: TimeColumn| table.schema.columns[time.index].name == "time";
        if intake.time.is_some_and(is_usual) { table.timing.clone() } else { Self::Own }
    }

    pub(super) fn has_lanes(&self) -> bool {
        matches!(self, Self::Market { .. } | Self::Promised { has_lanes: true, .. })
    }
}
