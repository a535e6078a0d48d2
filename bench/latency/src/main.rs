//! Round trips from one pinned process to another and back: a trade in, its `flow` row out, beside
//! two echoes that compute nothing.
//!
//! The contenders share the far core and take turns of a few milliseconds, because the distance
//! between two virtual cores changes within seconds.

mod floor;
mod iceoryx;
mod pipeline;
mod plot;

use hdrhistogram::Histogram;
use serde::Serialize;
use std::fmt;
use std::process::Command;
use std::time::Duration;
use tickweir_bench::{Process, Report, seed};
use tickweir_client::monotonic_ns;

const ROUNDS: usize = 60;
const TRIPS: usize = 5_000;
const WARM_UP: usize = 500;
const STALL_TRIPS: usize = 1_500_000;

/// The near end of a round trip.
trait Echo {
    fn send(&mut self);
    /// Takes the next reply, if it has come, and checks it.
    fn receive(&mut self) -> bool;
    fn server(&self) -> &Process;
    /// How many messages may be on their way at once.
    fn window(&self) -> usize {
        2_048
    }

    #[inline(always)]
    fn round_trip(&mut self) -> u64 {
        let start = monotonic_ns();
        self.send();
        while !self.receive() {}
        monotonic_ns() - start
    }

    /// One turn on the far core: back to back, or one message every `period` nanoseconds.
    fn turn(&mut self, period: Option<u64>, latencies: &mut Histogram<u64>) {
        self.server().resume();
        std::thread::sleep(Duration::from_millis(1));
        (0..WARM_UP).for_each(|_| _ = self.round_trip());
        match period {
            None => (0..TRIPS).for_each(|_| latencies.saturating_record(self.round_trip())),
            Some(period) => {
                let (start, count) = (monotonic_ns(), (5_000_000 / period) as usize);
                let (mut sent, mut received) = (0, 0);
                while received < count {
                    let due = |number: usize| start + number as u64 * period;
                    if sent < count
                        && sent - received < self.window()
                        && monotonic_ns() >= due(sent)
                    {
                        self.send();
                        sent += 1;
                    }
                    while received < sent && self.receive() {
                        // From when it should have left, so that a stall counts against all it delays.
                        latencies.saturating_record(monotonic_ns() - due(received));
                        received += 1;
                    }
                }
            }
        }
        self.server().pause();
    }
}

#[derive(Clone, Copy, Serialize)]
struct Percentiles {
    p50_ns: u64,
    p99_ns: u64,
    p999_ns: u64,
    max_ns: u64,
}

impl Percentiles {
    fn of(latencies: &Histogram<u64>) -> Self {
        let [p50_ns, p99_ns, p999_ns, max_ns] =
            [0.5, 0.99, 0.999, 1.0].map(|q| latencies.value_at_quantile(q));
        Self { p50_ns, p99_ns, p999_ns, max_ns }
    }
}

impl fmt::Display for Percentiles {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { p50_ns, p99_ns, p999_ns, max_ns } = self;
        write!(f, "p50 {p50_ns} ns, p99 {p99_ns} ns, p99.9 {p999_ns} ns, max {max_ns} ns")
    }
}

fn pin(core: usize) {
    assert!(core_affinity::set_for_current(core_affinity::CoreId { id: core }));
}

/// Starts this program again as an echo server.
fn spawn_server(kind: &str, name: &str, core: usize) -> Process {
    let own = std::env::current_exe().unwrap();
    Process::spawn(Command::new(own).args(["--serve", kind, name, &core.to_string()]))
}

fn main() {
    if let [_, flag, kind, name, core] = &Vec::from_iter(std::env::args())[..]
        && flag == "--serve"
    {
        pin(core.parse().unwrap());
        if kind == "floor" { floor::serve(name) } else { iceoryx::serve(name) }
    }
    let cores = core_affinity::get_core_ids().unwrap();
    let [.., near, far] = cores.iter().map(|core| core.id).collect::<Vec<_>>()[..] else {
        panic!("this benchmark needs two cores");
    };
    let (mut report, trades) = (Report::default(), pipeline::Trades::simulate(seed(), STALL_TRIPS));
    // A child inherits its parent's cores, so each contender is started from a thread that floats.
    let on_near_core = |work: &mut dyn FnMut()| {
        pin(near);
        work();
        tickweir_bench::unpin(cores.iter().map(|core| core.id));
    };

    let mut contenders: [(&str, Box<dyn Echo>); 4] = [
        ("floor", Box::new(floor::Floor::start(far))),
        ("iceoryx2", Box::new(iceoryx::Iceoryx::start(far))),
        ("tickweir", Box::new(pipeline::Tickweir::start(far, false, &trades))),
        ("tickweir_journalled", Box::new(pipeline::Tickweir::start(far, true, &trades))),
    ];
    for (pace, period) in [("", None), ("_100k", Some(10_000)), ("_1m", Some(1_000))] {
        let mut latencies =
            [(); 4].map(|()| Histogram::<u64>::new_with_max(60_000_000_000, 3).unwrap());
        on_near_core(&mut || {
            for _ in 0..ROUNDS {
                contenders
                    .iter_mut()
                    .zip(&mut latencies)
                    .for_each(|((_, echo), into)| echo.turn(period, into));
            }
        });
        let named: Vec<_> =
            contenders.iter().map(|(name, _)| format!("{name}{pace}")).zip(&latencies).collect();
        named.iter().for_each(|(name, latencies)| report.figure(name, Percentiles::of(latencies)));
        plot::save(&format!("round_trip{pace}"), &named);
        let [floor, iceoryx, plain, journalled] = latencies.each_ref().map(Percentiles::of);
        let ratio = |ours: u64, theirs: u64| ours as f64 / theirs as f64;
        if let Some(period) = period {
            let name = format!("p50 over the floor's, at {} a second", 1_000_000_000 / period);
            report.at_most(&name, ratio(plain.p50_ns, floor.p50_ns), 2.0);
            continue;
        }
        report.at_most("round trip p50 over the floor's", ratio(plain.p50_ns, floor.p50_ns), 1.5);
        report.at_most("round trip p99 over the floor's", ratio(plain.p99_ns, floor.p99_ns), 2.5);
        report.at_most("round trip p50 over iceoryx2's", ratio(plain.p50_ns, iceoryx.p50_ns), 0.5);
        report.at_most(
            "round trip p50, journalled over not",
            ratio(journalled.p50_ns, plain.p50_ns),
            1.1,
        );
    }
    drop(contenders);

    // A stall of our own comes at the same trade in every run; the machine's do not.
    let mut fastest = vec![u64::MAX; STALL_TRIPS];
    for _ in 0..3 {
        let mut echo = pipeline::Tickweir::start(far, true, &trades);
        echo.server().resume();
        std::thread::sleep(Duration::from_millis(20));
        on_near_core(&mut || {
            fastest.iter_mut().for_each(|best| *best = echo.round_trip().min(*best))
        });
    }
    let (trade, nanos) = fastest.iter().enumerate().max_by_key(|(_, nanos)| **nanos).unwrap();
    report.figure("longest repeatable stall is at trade", trade);
    report.at_most("longest repeatable stall, µs", *nanos as f64 / 1e3, 100.0);
    report.finish();
}
