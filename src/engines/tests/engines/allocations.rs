//! Once keys and windows have reached their size, no row allocates.

use crate::model::{COLUMNS, select_aggregates, select_all};
use crate::rig::{Rig, UNLANED};
use tickweir_schema::{Origin, TableId};
use tickweir_testkit::{CountingAllocator, allocations};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

#[test]
fn no_engine_allocates_per_row() {
    let (aggregates, plain) = (select_aggregates(), "select = 'x'");
    let moving = select_all(|name, before, after| format!("m{name}({before}, 9{after})"));
    let series = "select = ['tmstd(time, x, 9)', 'msumTopN(x, y, 9, 3)', 't3(x, 3)', 'sma(x, 3)', 'segmentby(cumsum, x, y)', 'cumstd(x)']";
    let engines = [
        format!("kind = 'reactive'\n{moving}"),
        format!("kind = 'reactive'\n{series}"),
        format!(
            "kind = 'time_series'\nwindow = 12\nstep = 4\naccepted_delay = 3\nfill = 'ffill'\n{aggregates}"
        ),
        format!("kind = 'session_window'\ngap = 2\n{aggregates}"),
        format!("kind = 'cross_section'\ntrigger = 'per_row'\n{aggregates}"),
        "kind = 'cross_section'\ntrigger = 'key_count'\ncount = 2\nselect = 'rank(x)'".to_owned(),
        "kind = 'anomaly'\nwindow = 4\nsilence = 1\nconditions = ['x > avg(x)', 'sum(x) > 0']"
            .to_owned(),
        format!("kind = 'asof_join'\n{plain}"),
        format!("kind = 'window_join'\nwindow = [-5, 2]\n{aggregates}"),
        format!("kind = 'equi_join'\ngarbage_size = 10\n{plain}"),
        format!("kind = 'left_semi_join'\n{plain}"),
        format!("kind = 'lookup_join'\n{plain}"),
    ];
    for settings in engines {
        let settings = format!("by = 'sym'\n{settings}");
        let (mut rig, inputs) = match settings.contains("_join") {
            true => (Rig::joining(COLUMNS, COLUMNS, &settings), vec!["l", "r"]),
            false => (Rig::single(COLUMNS, &settings), vec!["t"]),
        };
        let tables: Vec<_> = inputs.iter().map(|table| rig.id(table)).collect();
        let rows: Vec<_> = (0..1200)
            .map(|n| rig.encode(inputs[0], &format!("{n},K{},{},{}", n % 3, n % 7, n % 5)))
            .collect();
        let mut published = 0;
        let mut play = |rows: &[Vec<u8>]| {
            let mut sink = |table: TableId, _: &Origin, _: &[u8]| {
                published += usize::from(table != TableId::REJECTED)
            };
            for (row, &table) in
                rows.iter().flat_map(|row| tables.iter().map(move |table| (row, table)))
            {
                rig.engines.on_row(table, &UNLANED, row, &rig.symbols, &mut sink);
            }
        };
        play(&rows[..600]);
        assert_eq!(allocations(|| play(&rows[600..])), 0, "{settings}");
        assert!(published > 200, "{settings}");
    }
}
