//! The log, as a recovering RDB uses it.

use crate::plant::*;
use crate::q::*;
use std::fs;
use std::path::Path;
use std::time::Duration;
use tickweir_kdb::log::LogFile;
use tickweir_kdb::wire::Order;

const NAME: &str = "sym2024.08.22";

/// The `size` of every trade in a log's first `messages`.
fn sizes(path: &Path, messages: usize) -> Vec<i64> {
    let log = LogFile::open(path).unwrap();
    let records: Vec<_> =
        log.records().take(messages).map(|record| record.unwrap().update.unwrap().1).collect();
    assert_eq!(records.len(), messages);
    records
        .into_iter()
        .flat_map(|data| Q::of(data).unwrap().item(3).items())
        .map(|size| size.as_long())
        .collect()
}

fn eventually<T>(mut attempt: impl FnMut() -> Option<T>) -> T {
    let pause = |_| std::thread::sleep(Duration::from_millis(5));
    (0..20_000).map(pause).find_map(|()| attempt()).expect("it happens in time")
}

/// Waits out a refill.
fn count(plant: &Plant) -> usize {
    let mut client = plant.client();
    eventually(|| match client.ask(string(".u.i")) {
        Q::Error(_) => None,
        count => Some(count.as_long() as usize),
    })
}

#[test]
fn the_file_is_what_q_would_write() {
    let plant = Plant::start("log = true");
    plant.client().publish(trades(0, &["A", "B"]));
    assert_eq!(count(&plant), 1);
    let record = list([symbol("upd"), symbol("trade"), list(trades(0, &["A", "B"]))]);
    let expected = [from_hex("ff01000000000000"), record.bytes(Order::Little)].concat();
    assert_eq!(fs::read(plant.log_path(NAME)).unwrap(), expected);
    assert_eq!(
        LogFile::open(&plant.log_path(NAME)).unwrap().date(),
        Some(jiff::civil::date(2024, 8, 22))
    );
}

#[test]
fn a_joiner_gets_every_row_once_from_the_log_and_then_live() {
    for batch in ["0s", "3ms"] {
        let plant = Plant::start(&format!("log = true\nbatch = '{batch}'"));
        let (mut feed, mut joiners) = (plant.client(), Vec::new());
        for n in 0..400 {
            feed.tell(call(".u.upd", "trade", list(trades(n, &["A"]))));
            if n % 80 == 40 {
                let mut rdb = plant.client();
                let position = rdb.ask(string("(.u.sub[`;`];`.u `i`L)")).item(1);
                assert_eq!(
                    position.item(1),
                    symbol(&format!(":{}", plant.log_path(NAME).display()))
                );
                joiners
                    .push((sizes(&plant.log_path(NAME), position.item(0).as_long() as usize), rdb));
            }
        }
        for (mut seen, mut rdb) in joiners {
            while seen.len() < 400 {
                seen.extend(rdb.pushed().item(2).item(3).items().iter().map(Q::as_long));
            }
            assert_eq!(seen, (0..400).collect::<Vec<_>>());
        }
    }
}

#[test]
fn a_restart_cuts_a_torn_tail_and_catches_up_from_the_rings() {
    let mut plant = Plant::start("log = true");
    let path = plant.log_path(NAME);
    plant.client().publish(trades(0, &["A", "B"]));
    plant.stop();
    fs::write(&path, [fs::read(&path).unwrap(), vec![0, 0, 3]].concat()).unwrap();
    let problem =
        LogFile::open(&path).unwrap().records().last().unwrap().err().unwrap().to_string();
    assert!(problem.contains("its last 3 bytes, from record 2 on"), "{problem}");
    plant.pipeline().publish_trades("C", 1);
    plant.serve("log = true");
    assert_eq!(sizes(&path, count(&plant)), [0, 1, NULL]);
    assert!(LogFile::open(&path).unwrap().records().all(|record| record.is_ok()));
}

#[test]
fn a_log_that_cannot_be_continued_is_kept_and_rebuilt() {
    let mut plant = Plant::start("log = true");
    plant.client().publish(trades(0, &["A", "B"]));
    plant.stop();
    let old = fs::read(plant.log_path(NAME)).unwrap();
    plant.serve("log = true\ntime = 'timestamp'");
    assert_eq!(sizes(&plant.log_path(NAME), count(&plant)), [0, 1]);
    assert_eq!(fs::read(plant.log_path("sym2024.08.22.old1")).unwrap(), old);
}

#[test]
fn rows_that_the_rings_have_lost_come_from_the_journal_in_their_place() {
    let mut plant = Plant::start("log = true");
    plant.client().publish(trades(0, &["A"]));
    plant.stop();
    plant.pipeline().publish_trades("B", 5 * SLOTS);
    plant.serve("log = true");
    let mut feed = plant.client();
    (1..50).for_each(|size| feed.publish(trades(size, &["A"])));
    let expected: Vec<_> = [0].into_iter().chain([NULL; 5 * SLOTS]).chain(1..50).collect();
    assert_eq!(sizes(&plant.log_path(NAME), count(&plant)), expected);
    // Live rows are logged again.
    feed.publish(trades(50, &["A"]));
    assert_eq!(sizes(&plant.log_path(NAME), count(&plant)), [expected, vec![50]].concat());
}

#[test]
fn a_log_that_is_behind_is_refused_and_is_finished_after_its_day() {
    let mut plant = Plant::start("log = true");
    plant.client().publish(trades(7, &["A"]));
    plant.stop();
    plant.pipeline().publish_trades("A", 2 * SLOTS);
    plant.pipeline().end_day();
    plant.pipeline().next_day(2 * SLOTS);
    let days = std::mem::take(&mut *plant.pipeline().days.lock().unwrap());
    plant.serve("log = true");
    let refusal = plant.client().ask(string("(.u.sub[`;`];`.u `i`L)"));
    assert_eq!(refusal.error(), "today's log is behind: its journal is gone");

    plant.stop();
    *plant.pipeline().days.lock().unwrap() = days;
    plant.serve("log = true");
    assert_eq!(sizes(&plant.log_path("sym2024.08.23"), count(&plant)), [NULL; 2 * SLOTS]);
    let bookmark = plant.log_path("sym2024.08.22.bookmark");
    eventually(|| fs::read_to_string(&bookmark).unwrap().contains("\"ended\":true").then_some(()));
    let messages = LogFile::open(&plant.log_path(NAME)).unwrap().records().count();
    assert_eq!(sizes(&plant.log_path(NAME), messages), [&[7][..], &[NULL; 2 * SLOTS]].concat());
}

#[test]
fn by_default_a_late_rdb_is_told_that_the_earlier_rows_are_in_no_log() {
    let plant = Plant::start("");
    let start_rdb = || plant.client().ask(string("(.u.sub[`;`];`.u `i`L)"));
    assert_eq!(start_rdb().item(1).item(0).as_long(), NULL);
    plant.client().publish(trades(0, &["A"]));
    assert!(start_rdb().error().starts_with("the day's earlier rows are in no log"));
}
