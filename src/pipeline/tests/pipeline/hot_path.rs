//! From push ring to shared memory, journal included, nothing is allocated for a row.

use crate::pipeline;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use tickweir_client::writer::Claim;
use tickweir_client::{Producer, Sequencing};
use tickweir_pipeline::Control;
use tickweir_simulator::{Settings, Simulator, Start};
use tickweir_testkit::allocations;

/// Allocations on the sequencer's thread, which runs every stage, in a run of `ticks`.
fn allocations_for(ticks: usize) -> u64 {
    let (dir, instance) =
        (tempfile::tempdir().unwrap(), format!("hot-path-{}", std::process::id()));
    let config = format!(
        "instance = '{instance}'\ndata_dir = {:?}\nplacement.pin = false\nmax_symbols = 64\nshm_budget = '24MiB'",
        dir.path()
    );
    let (pipeline, control) = (pipeline(&config), Control::default());
    let start = Start::Endless { from: Settings::default().midnight, events_per_second: 1_000 };
    let market =
        Simulator::new(Settings { stocks: 8, max_resting: 200, start, ..Settings::default() });
    let count = std::thread::scope(|scope| {
        scope.spawn(|| {
            let mut producer = Producer::connect(&instance, Duration::from_secs(60)).unwrap();
            producer.set_sequencing(Sequencing::Gapless);
            let symbols = market.symbols().clone();
            market
                .take(ticks)
                .for_each(|tick| producer.push_tick(symbols.name(tick.sym), &tick).unwrap());
            control.stop.store(true, Relaxed);
        });
        allocations(|| {
            assert_eq!(pipeline.run(&control).unwrap().count("ticks"), Some(ticks as u64))
        })
    });
    let claim = Claim::take(&pipeline.config().instance).unwrap();
    claim.remove_tables().and_then(|()| claim.remove(&["input"])).unwrap();
    count
}

#[test]
fn ten_times_the_ticks_cause_no_more_allocations() {
    let (few, many) = (allocations_for(20_000), allocations_for(200_000));
    // Starting and stopping vary by a few, and a growing list may double. One a batch would be 700.
    assert!(many < few + 50, "{few} allocations, then {many}");
}
