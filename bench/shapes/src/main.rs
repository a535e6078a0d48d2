//! Markets that nothing was tuned to, small and large, through every interface that users call.
//!
//! Words on the command line pick the shapes and the jobs whose names contain them, and numbers
//! replace the sizes.

mod day;
mod files;
mod live;
mod stored;

use day::{Day, SHAPES};
use std::collections::BTreeMap;
use tickweir_bench::{Report, seed};

const SIZES: [u64; 3] = [100_000, 1_000_000, 10_000_000];
/// The tables of the live path's target, and a pair of engines.
const CONFIG: &str = include_str!("../tickweir.toml");

/// Checks its own output, and gives the seconds that it took.
type Job = fn(&Day) -> f64;

/// Those on the history follow the one that seals it.
const JOBS: [(&str, Job); 11] = [
    ("Rust push", live::rust),
    ("restart", live::restart),
    ("C push", live::c),
    ("Python push", live::python),
    ("kdb+ publish and subscribe", live::kdb),
    ("replay --print", files::print),
    ("replay --out", files::export),
    ("Python replay", files::python),
    ("history seal", stored::seal),
    ("history sql", stored::sql),
    ("history analytics", stored::analytics),
];

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--json").collect();
    let sizes: Vec<_> = words.iter().filter_map(|word| word.parse().ok()).collect();
    let sizes = if sizes.is_empty() { SIZES.to_vec() } else { sizes };
    let (mut report, seed, mut times) = (Report::default(), seed(), BTreeMap::new());
    for &events in &sizes {
        for (shape, reshape) in chosen(&SHAPES, &words) {
            let day = Day::simulate(seed, events, reshape);
            for (job, run) in chosen(&JOBS, &words) {
                let nanos = run(&day) * 1e9 / day.ticks.len() as f64;
                report.figure(&format!("{job}, {shape}, {events} events: ns an event"), nanos);
                times.insert((job, shape, events), nanos);
            }
        }
    }
    if let [.., usual, large] = sizes[..] {
        for (job, _) in chosen(&JOBS, &words) {
            let worst = |ratio: &dyn Fn(&str) -> f64| {
                chosen(&SHAPES, &words).map(|(shape, _)| ratio(shape)).fold(0.0, f64::max)
            };
            let growth = worst(&|shape| times[&(job, shape, large)] / times[&(job, shape, usual)]);
            let name = format!("{job}: cost an event at {large} over that at {usual}, worst shape");
            report.at_most(&name, growth, 1.5);
        }
    }
    report.finish();
}

/// All of them, if no word names any.
fn chosen<T: Copy>(
    all: &[(&'static str, T)],
    words: &[String],
) -> impl Iterator<Item = (&'static str, T)> {
    let is_named = |name: &str| words.iter().any(|word| name.contains(word));
    let wants_all = !all.iter().any(|(name, _)| is_named(name));
    all.iter().copied().filter(move |(name, _)| wants_all || is_named(name))
}
