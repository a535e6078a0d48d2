use crate::support::*;
use std::time::Duration;
use tickweir_market::{BookSettings, Chain, PagePool, Settings};
use tickweir_schema::*;
use tickweir_simulator::{self as simulator, Simulator};
use tickweir_testkit::{CountingAllocator, allocations};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

#[test]
fn a_whole_day_allocates_nothing_from_its_first_tick() {
    for (interval, channels) in [(None, true), (Some(Duration::from_secs(3)), false)] {
        let ticks = Simulator::new(simulator::Settings::default())
            .map(|tick| if channels { tick } else { Tick { channel: NULL_I32, ..tick } });
        let mut events = Sequencer::day(ticks);
        let book = BookSettings::new(20, interval).unwrap();
        let mut chain = Chain::new(&Settings { book, ..everything() }, PagePool::default());
        let mut seen = [false; TableId::REJECTED.index()];
        let mut sink = |table: TableId, _: &Origin, _: &[u8]| seen[table.index()] = true;
        assert_eq!(allocations(|| pass(&mut chain, &mut events, 256, &mut sink)), 0);
        assert!(seen.iter().all(|&seen| seen));
    }
}
