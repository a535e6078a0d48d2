//! What holds for every kind of engine.

use crate::model::{COLUMNS, select_aggregates, select_all};
use crate::rig::{Rig, UNLANED};
use tickweir_schema::{Origin, TableId};
use tickweir_testkit::{CountingAllocator, allocations};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn every_engine() -> impl Iterator<Item = String> {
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
    engines.into_iter().map(|settings| format!("by = 'sym'\n{settings}"))
}

/// With the names of its inputs.
fn rig_of(settings: &str) -> (Rig, Vec<&'static str>) {
    match settings.contains("_join") {
        true => (Rig::joining(COLUMNS, COLUMNS, settings), vec!["l", "r"]),
        false => (Rig::single(COLUMNS, settings), vec!["t"]),
    }
}

/// Prefetching starts at a few hundred keys.
#[test]
fn announcing_rows_changes_no_result() {
    for settings in every_engine() {
        let [plain, announced] = [false, true].map(|announces| {
            let ((mut rig, inputs), mut published) = (rig_of(&settings), Vec::new());
            let line = |n| format!("{},K{},{},{}", n / 100, n * 7 % 300, n % 11, n % 5);
            let rows: Vec<_> = (0..1200).map(|n| rig.encode(inputs[0], &line(n))).collect();
            let mut sink = |_, _: &Origin, row: &[u8]| published.extend_from_slice(row);
            for rows in rows.chunks(50) {
                for table in Vec::from_iter(inputs.iter().map(|table| rig.id(table))) {
                    if announces {
                        rig.engines.expect(table, rows.concat().chunks_exact(rows[0].len()));
                    }
                    for row in rows {
                        rig.engines.on_row(table, &UNLANED, row, &rig.symbols, &mut sink);
                    }
                }
            }
            published
        });
        assert!(!plain.is_empty() && plain == announced, "{settings}");
    }
}

#[test]
fn no_row_allocates_once_keys_and_windows_have_their_size() {
    for settings in every_engine() {
        let (mut rig, inputs) = rig_of(&settings);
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
