//! Puts back the orders that SSE does not publish because they traded on arrival.
//!
//! An aggressor's fills are consecutive on its channel, and its remainder, if any, comes next. So
//! each lane holds back one run of fills until any other message shows how the order ended.

use crate::lanes::Lanes;
use crate::memory::Slab;
use crate::{Event, EventKind, PagePool, Settings, Stage};
use tickweir_schema::*;
use zerocopy::{FromBytes, IntoBytes};

const AS_PUBLISHED: i32 = 0;
const FILLED_ON_ARRIVAL: i32 = 1;
const PARTLY_FILLED: i32 = 2;

/// Publishes `tick`, `trade` and `restored`. Events pass through unchanged.
pub struct Reconstruction {
    tables: TableSet,
    restorer: Option<Restorer>,
}

impl Reconstruction {
    pub fn new(settings: &Settings, pool: PagePool) -> Self {
        let restorer = settings
            .tables
            .contains(TableId::RESTORED)
            .then(|| Restorer { lanes: Lanes::new(settings), held: Slab::new(pool) });
        Self { tables: settings.tables, restorer }
    }
}

impl Stage for Reconstruction {
    #[inline]
    fn advance(&mut self, _: &mut [Event], _: &mut impl Sink) {}

    #[inline]
    fn record(&mut self, batch: &[Event], sink: &mut impl Sink) {
        if self.tables.contains(TableId::TICK) {
            for event in batch.iter().filter(|event| event.kind == EventKind::Tick) {
                sink.emit(TableId::TICK, &event.origin, event.tick.as_bytes());
            }
        }
        if self.tables.contains(TableId::TRADE) {
            let trades = batch.iter().filter(|event| event.tick.kind == Kind::TRADE);
            trades.clone().for_each(|event| sink.expect(TableId::TRADE, event.tick.sym));
            for event in trades {
                sink.emit(TableId::TRADE, &event.origin, Trade::from(&event.tick).as_bytes());
            }
        }
        if let Some(restorer) = &mut self.restorer {
            batch.iter().for_each(|event| restorer.apply(event, sink));
        }
    }
}

struct Restorer {
    lanes: Lanes<Lane>,
    held: Slab<HeldFill>,
}

#[derive(FromBytes, IntoBytes)]
#[repr(C)]
struct HeldFill {
    tick: Tick,
    next: u32,
    reserved: u32,
}

/// An order, as far as a lane needs to tell one from the next.
#[derive(Clone, Copy, Default, PartialEq)]
struct Identity(SymbolId, Side, i64);

#[derive(Clone, Copy, Default, PartialEq)]
enum Published {
    #[default]
    Nothing,
    /// A timer ended the run, so whatever follows is an amendment.
    Part,
    /// The feed itself gave the order.
    Whole,
}

#[derive(Clone, Default)]
struct Lane {
    next_index: i64,
    /// The order that the lane's last tick added, or that aggressed in it.
    order: Identity,
    published: Published,
    /// The list of held fills; 0 if there are none.
    first: u32,
    last: u32,
    filled: i64,
    saw_timer: bool,
}

impl Restorer {
    #[inline]
    fn apply(&mut self, event: &Event, sink: &mut impl Sink) {
        let Event { origin, tick, .. } = event;
        if event.kind != EventKind::Tick {
            return self.close_idle_runs(event, sink);
        }
        let (lane, held) = (self.lanes.entry(origin.lane), &mut self.held);
        if tick.exchange != Exchange::SSE {
            return lane.emit(tick, AS_PUBLISHED, origin, sink);
        }
        lane.saw_timer = false;
        let order = Identity(tick.sym, tick.side, tick.order(tick.side));
        let is_fill = tick.kind == Kind::TRADE && tick.side != Side::NULL;
        let continues = order == lane.order && (is_fill || tick.kind == Kind::ADD);
        if !continues {
            lane.close(None, held, origin, sink);
            let starts = is_fill || tick.kind == Kind::ADD;
            lane.order = if starts { order } else { Identity::default() };
            lane.published = if is_fill { Published::Nothing } else { Published::Whole };
        }
        if lane.published == Published::Whole {
            lane.emit(tick, AS_PUBLISHED, origin, sink);
        } else if is_fill {
            lane.hold(tick, held);
        } else {
            lane.close(Some(tick), held, origin, sink);
            lane.published = Published::Whole;
        }
    }

    /// One timer may fall between two fills by chance; two in a row mean that the lane is idle.
    #[cold]
    fn close_idle_runs(&mut self, event: &Event, sink: &mut impl Sink) {
        for (origin, lane) in self.lanes.each(&event.origin).filter(|(_, lane)| lane.first != 0) {
            if std::mem::replace(&mut lane.saw_timer, true) || event.kind == EventKind::Flush {
                lane.close(None, &mut self.held, &origin, sink);
                lane.published = Published::Part;
            }
        }
    }
}

impl Lane {
    #[inline]
    fn hold(&mut self, tick: &Tick, held: &mut Slab<HeldFill>) {
        let id = held.insert(HeldFill { tick: *tick, next: 0, reserved: 0 });
        match self.first {
            0 => self.first = id,
            _ => held[self.last].next = id,
        }
        self.last = id;
        self.filled += tick.qty;
    }

    /// Publishes the order behind the held fills and the remainder, and then those fills.
    #[inline]
    fn close(
        &mut self,
        remainder: Option<&Tick>,
        held: &mut Slab<HeldFill>,
        origin: &Origin,
        sink: &mut impl Sink,
    ) {
        let (first, last) = match (self.first, remainder) {
            (0, None) => return,
            (0, Some(remainder)) => (remainder, remainder),
            (first, _) => (&held[first].tick, remainder.unwrap_or(&held[self.last].tick)),
        };
        let mut order = Tick {
            kind: if self.published == Published::Part { Kind::AMEND } else { Kind::ADD },
            order_type: OrderType::LIMIT,
            price: last.price,
            qty: std::mem::take(&mut self.filled) + remainder.map_or(0, |rest| rest.qty),
            ..*first
        };
        order.set_order(order.side.opposite(), NULL_I64);
        let mark = if remainder.is_some() { PARTLY_FILLED } else { FILLED_ON_ARRIVAL };
        self.emit(&order, mark, origin, sink);
        while self.first != 0 {
            let id = self.first;
            self.emit(&held[id].tick, mark, origin, sink);
            self.first = held[id].next;
            held.free(id);
        }
    }

    #[inline]
    fn emit(&mut self, tick: &Tick, order_mark: i32, origin: &Origin, sink: &mut impl Sink) {
        let row = Restored {
            time: tick.time,
            sym: tick.sym,
            channel: tick.channel,
            seq: tick.seq,
            price: tick.price,
            qty: tick.qty,
            buy_order: tick.buy_order,
            sell_order: tick.sell_order,
            order_index: self.next_index,
            order_mark,
            kind: tick.kind,
            side: tick.side,
            order_type: tick.order_type,
            phase: tick.phase,
        };
        self.next_index += 1;
        sink.emit(TableId::RESTORED, origin, row.as_bytes());
    }
}
