//! Threads that die.

use crate::{DATE, Rows, pipeline};
use tickweir_engines::{Output, Stage};
use tickweir_pipeline::Control;
use tickweir_schema::{Origin, Row, Schema, Trade};
use tickweir_simulator::{Settings, Simulator};

struct Faulty;

impl Stage for Faulty {
    fn on_row(&mut self, _: usize, _: &Origin, _: &[u8], _: &mut Output) {
        panic!("a fault in a stage");
    }
}

#[test]
fn a_stage_that_dies_stops_the_pipeline_with_its_message() {
    // More than the rings hold, so that the sequencer would otherwise wait for ever.
    let market = Simulator::new(Settings { events: 60_000, ..Settings::default() });
    let (symbols, ticks) = (market.symbols().clone(), Vec::from_iter(market));
    for (threads, thread) in [("one", "sequencer"), ("each", "engines")] {
        let mut pipeline = pipeline(&format!("placement.threads = '{threads}'"));
        pipeline
            .add_stage(&["trade"], Schema { name: "out".to_owned(), ..Trade::schema() }, |_| Faulty)
            .unwrap();
        let outcome = pipeline.replay_ticks(
            DATE,
            &ticks,
            &symbols,
            Some(&Rows::of(&["out"]).1),
            &Control::default(),
        );
        assert_eq!(
            outcome.unwrap_err().to_string(),
            format!("thread `{thread}` died: a fault in a stage")
        );
    }
}

#[test]
fn the_default_placement_leaves_a_core_free() {
    let cores = core_affinity::get_core_ids().unwrap().len();
    assert_eq!(pipeline("").pinned_cores().unwrap().len(), usize::from(cores > 1));
    let crowded = pipeline("placement = { shards = 255, threads = 'each', pin = true }");
    assert!(crowded.pinned_cores().unwrap_err().to_string().contains("cannot pin 766 threads"));
}
