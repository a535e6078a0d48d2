//! The product: `tickweir run` with every table on, through the Rust client.

use crate::Echo;
use std::rc::Rc;
use tickweir_bench::{Process, Running};
use tickweir_client::schema::{Flow, Kind, Money, Symbols, Tick};
use tickweir_client::{Next, Producer, Subscription};
use tickweir_simulator::{Settings, Simulator, Start};

pub struct Trades {
    symbols: Symbols,
    ticks: Vec<Tick>,
    /// The stock's total amount after each.
    totals: Vec<Money>,
}

impl Trades {
    pub fn simulate(seed: u64, count: usize) -> Rc<Self> {
        let usual = Settings::default();
        let start = Start::Endless { from: usual.midnight, events_per_second: 100_000 };
        let market = Simulator::new(Settings { seed, stocks: 1_558, start, ..usual });
        let symbols = market.symbols().clone();
        let ticks: Vec<_> = market.filter(|tick| tick.kind == Kind::TRADE).take(count).collect();
        let mut running = vec![0; symbols.len() + 1];
        let total = |tick: &Tick| {
            running[tick.sym.index()] += tick.amount().0;
            Money(running[tick.sym.index()])
        };
        Rc::new(Self { totals: ticks.iter().map(total).collect(), symbols, ticks })
    }
}

pub struct Tickweir {
    trades: Rc<Trades>,
    producer: Producer,
    flow: Subscription<Flow>,
    sent: usize,
    received: usize,
    running: Running,
}

impl Tickweir {
    pub fn start(core: usize, journal: bool, trades: &Rc<Trades>) -> Self {
        let running =
            Running::start(&format!("journal.enabled = {journal}\nplacement.cores = [{core}]"));
        let mut market = running.market();
        let (producer, flow) = (market.producer().unwrap(), market.subscribe().unwrap());
        running.process.pause();
        Self { trades: trades.clone(), producer, flow, sent: 0, received: 0, running }
    }
}

impl Echo for Tickweir {
    #[inline(always)]
    fn send(&mut self) {
        let tick = &self.trades.ticks[self.sent];
        self.producer.push_tick(self.trades.symbols.name(tick.sym), tick).unwrap();
        self.sent += 1;
    }

    #[inline(always)]
    fn receive(&mut self) -> bool {
        match self.flow.poll().unwrap() {
            Next::Empty => return false,
            Next::Row(flow) => assert_eq!(flow.total_amount, self.trades.totals[self.received]),
            notice => panic!("{notice:?}"),
        }
        self.received += 1;
        true
    }

    fn server(&self) -> &Process {
        &self.running.process
    }
}
