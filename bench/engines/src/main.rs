//! Every engine and family of functions, beside the same logic written by hand and beside csp.
//!
//! Words on the command line pick the workloads whose names contain them, such as
//! `"asof join, 1 keys"`, `start-up` or `pauses`.

mod engines;
mod functions;
mod joins;
mod limits;
mod race;

use race::{Race, Tape};
use std::collections::BTreeMap;
use tickweir_bench::{Report, python, root, seed};

/// The allocator of the `tickweir` binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Keys, and a small and a large window in rows of one key.
const SHAPES: [(usize, [usize; 2]); 2] = [(1, [10, 10_000]), (5_000, [10, 100])];

fn main() {
    let (seed, mut report) = (seed(), Report::default());
    let wanted: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let mut times = BTreeMap::new();
    for (keys, windows) in SHAPES {
        let tape = Tape::new(keys, seed);
        for window in windows {
            let is_small = window == windows[0];
            let mut race = Race {
                tape: &tape,
                window,
                is_small,
                wanted: &wanted,
                report: &mut report,
                times: &mut times,
            };
            functions::run(&mut race);
            engines::run(&mut race);
            joins::run(&mut race);
        }
    }
    for (name, run) in
        [("start-up", limits::start_up as fn(&mut Report)), ("pauses", limits::pauses)]
    {
        if wanted.is_empty() || wanted.iter().any(|word| name.contains(word)) {
            run(&mut report);
        }
    }
    if wanted.is_empty() && !std::env::args().any(|word| word == "--no-csp") {
        let peer = python()
            .arg(root().join("bench/engines/peer.py"))
            .arg(seed.to_string())
            .output()
            .expect("Python");
        assert!(peer.status.success(), "{}", String::from_utf8_lossy(&peer.stderr));
        let csp: BTreeMap<String, f64> = serde_json::from_slice(&peer.stdout).expect("JSON");
        for (name, nanoseconds) in csp {
            report.figure(&format!("{name}, csp, ns a row"), nanoseconds);
            report.at_least(
                &format!("{name}: times as fast as csp"),
                nanoseconds / times[&name],
                10.0,
            );
        }
    }
    report.finish();
}
