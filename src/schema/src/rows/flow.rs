//! Capital flow: what each order has traded, and each stock's totals by order size.

use crate::table::row;
use crate::*;
use std::mem::offset_of;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// A trade with both orders' running amount and class, before and after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct OrderFill {
    pub time: Timestamp,
    pub sym: SymbolId,
    pub buy_class_before: SizeClass,
    pub buy_class: SizeClass,
    pub sell_class_before: SizeClass,
    pub sell_class: SizeClass,
    pub price: Money,
    pub qty: i64,
    pub amount: Money,
    pub buy_order: i64,
    pub sell_order: i64,
    pub buy_qty: i64,
    pub buy_amount_before: Money,
    pub buy_amount: Money,
    pub sell_qty: i64,
    pub sell_amount_before: Money,
    pub sell_amount: Money,
}
const _: () = assert!(size_of::<OrderFill>() == 104);

row! { OrderFill, "order_fill", [
    time, sym, price, qty, amount, buy_order, sell_order, buy_qty, buy_amount_before, buy_amount,
    buy_class_before, buy_class, sell_qty, sell_amount_before, sell_amount, sell_class_before,
    sell_class
]}

/// A stock's totals for the day. The arrays run small, medium, big, huge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Flow {
    pub time: Timestamp,
    pub sym: SymbolId,
    /// Ticks of the stock's channel are missing.
    pub incomplete: Flag,
    pub reserved: [u8; 3],
    pub total_amount: Money,
    pub sell_amount: [Money; 4],
    pub buy_amount: [Money; 4],
    /// Orders, not trades.
    pub sell_count: [i32; 4],
    pub buy_count: [i32; 4],
}
// With its stamp, a row fills two cache lines exactly.
const _: () = assert!(size_of::<Flow>() == 120);

impl Flow {
    /// Bought less sold by big and huge orders.
    pub fn net_inflow(&self) -> Money {
        Money((2..4).map(|class| self.buy_amount[class].0 - self.sell_amount[class].0).sum())
    }

    /// The layout of `flow_60m`, which holds the same rows.
    pub fn hourly_schema() -> Schema {
        Schema { name: "flow_60m".to_owned(), ..Self::schema() }
    }
}

impl Row for Flow {
    const TABLE: &str = "flow";

    fn schema() -> Schema {
        let mut columns = vec![
            Column::of::<Timestamp>("time", offset_of!(Self, time)),
            Column::of::<SymbolId>("sym", offset_of!(Self, sym)),
            Column::of::<Money>("total_amount", offset_of!(Self, total_amount)),
        ];
        for (side, amounts, counts) in [
            ("sell", offset_of!(Self, sell_amount), offset_of!(Self, sell_count)),
            ("buy", offset_of!(Self, buy_amount), offset_of!(Self, buy_count)),
        ] {
            for (index, class) in SizeClass::LABELS.iter().enumerate() {
                columns.extend([
                    Column::of::<Money>(format!("{side}_{class}_amount"), amounts + 8 * index),
                    Column::of::<i32>(format!("{side}_{class}_count"), counts + 4 * index),
                ]);
            }
        }
        columns.push(Column::of::<Flag>("incomplete", offset_of!(Self, incomplete)));
        Schema { name: Self::TABLE.to_owned(), columns, row_size: size_of::<Self>() }
    }
}
