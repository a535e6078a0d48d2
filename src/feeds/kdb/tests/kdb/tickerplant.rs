//! Publishing and subscribing.

use crate::plant::*;
use crate::q::*;
use tickweir_kdb::wire::Order;
use tickweir_schema::{Reason, Timestamp};

fn quote() -> Q {
    call("upd", "quote", list([symbol("A"), floats(&[1.25]).item(0)]))
}

fn end(day: i64) -> Q {
    list([symbol(".u.end"), numbers(DATE, &[day]).item(0)])
}

#[test]
fn each_update_is_one_message_in_order_across_tables() {
    let plant = Plant::start("");
    let (mut feed, mut subscriber) = (plant.client(), plant.subscriber(".u.sub[`;`]"));
    let trade = |n: i64| trades(n, &["A", "B", "C"][..1 + n as usize % 3]);
    let pair =
        |n| [call(".u.upd", "trade", list(trade(n))).message(0), quote().message(0)].concat();
    feed.write(&(0..3000).flat_map(pair).collect::<Vec<_>>());
    for n in 0..3000 {
        assert_eq!(subscriber.pushed(), published(trade(n)));
        assert_eq!(subscriber.pushed().item(1), symbol("quote"));
    }
}

#[test]
fn an_update_of_many_rings_of_rows_arrives_whole_or_not_at_all() {
    let plant = Plant::start("");
    let (mut feed, mut subscriber) = (plant.client(), plant.subscriber(".u.sub[`trade;`]"));
    let (mut names, long) = (vec!["A"; 5 * SLOTS], "x".repeat(33));
    feed.publish(trades(0, &names));
    assert!(subscriber.pushed() == published(trades(0, &names)));
    names[5 * SLOTS - 1] = &long;
    let refusal = feed.ask(call(".u.upd", "trade", list(trades(0, &names))));
    assert!(refusal.error().starts_with("trade: column `sym`, row 20480: "), "{refusal:?}");
    subscriber.confirm();
}

#[test]
fn a_message_may_come_a_byte_at_a_time_or_compressed() {
    let plant = Plant::start("");
    let (mut feed, mut subscriber) = (plant.client(), plant.subscriber(".u.sub[`trade;`]"));
    let body = call(".u.upd", "trade", list(trades(7, &["A"]))).bytes(Order::Little);
    let literals = body.chunks(8).flat_map(|group| [&[0], group].concat());
    let expanded = (body.len() as u32 + 8).to_le_bytes();
    let mut compressed = frame(0, &expanded.into_iter().chain(literals).collect::<Vec<_>>());
    compressed[2] = 1;
    for byte in [frame(0, &body), compressed].concat() {
        feed.write(&[byte]);
        std::thread::sleep(std::time::Duration::from_micros(100));
    }
    assert_eq!(
        [subscriber.pushed(), subscriber.pushed()],
        [7, 7].map(|n| published(trades(n, &["A"])))
    );
}

#[test]
fn an_absent_time_is_stamped_once_for_the_update() {
    let plant = Plant::start("time = 'timestamp'");
    let (mut feed, mut subscriber) = (plant.client(), plant.subscriber(".u.sub[`trade;`]"));
    let local = || Timestamp::now().0 + Timestamp::BEIJING_OFFSET - 946_684_800 * Timestamp::SECOND;
    let before = local();
    feed.tell(call(".u.upd", "trade", Q::List(trades(0, &["A", "B"])[1..].into())));
    let times = subscriber.pushed().item(2).item(0);
    let stamp = times.item(0).as_long();
    assert!((before..=local()).contains(&stamp));
    assert_eq!(times, numbers(TIMESTAMP, &[stamp; 2]));
}

#[test]
fn a_refused_update_is_answered_if_sync_and_kept_if_async() {
    let plant = Plant::start("");
    let (mut feed, mut subscriber) = (plant.client(), plant.subscriber(".u.sub[`trade;`]"));
    let swapped =
        call(".u.upd", "trade", list([symbol("A"), longs(&[1]).item(0), floats(&[1.5]).item(0)]));
    let detail = "column `price` takes float, got long (it is f64)";
    assert_eq!(feed.ask(swapped.clone()).error(), format!("trade: {detail}"));
    feed.tell(swapped);
    feed.tell(call(".u.upd", "rejected", list(trades(0, &["A"]))));
    feed.tell(string(".u.upd[`trade;(`A;1.5;1)]"));
    feed.write(&frame(0, &[3, 0]));
    feed.tell(string("1+1"));
    feed.confirm();
    subscriber.confirm();
    let rejected = plant.pipeline().rejected.clone();
    let kept: Vec<_> =
        rejected.iter().map(|row| (row.reason, row.table.as_str(), row.detail.as_str())).collect();
    let expected = [
        (Reason::INVALID, "trade", detail),
        (
            Reason::UNKNOWN_TABLE,
            "rejected",
            "is no table that takes updates; those are trade, quote",
        ),
        (Reason::INVALID, "", "send an update as a list: (\".u.upd\"; table; data)"),
        (Reason::INVALID, "", "unreadable message: q type 3 is unknown"),
    ];
    assert_eq!(kept, expected);
}

#[test]
fn sub_replaces_a_filter_and_add_widens_it() {
    let plant = Plant::start("");
    let (mut feed, mut client) = (plant.client(), plant.client());
    let all = ["A", "B.N", "BRK-B", ""];
    let steps = [
        (string(".u.sub[`trade;`A]"), &["A"][..]),
        (string(" .u.add[ `trade ; `B.N`unseen ] ;"), &["A", "B.N"]),
        (string(".u.sub[`trade;`$\"BRK-B\"]"), &["BRK-B"]),
        (string(".u.sub[`trade;`$(\"BRK-B\";\"A\")]"), &["A", "BRK-B"]),
        (string(".u.sub[`trade;enlist`]"), &[""]),
        (call(".u.add", "trade", symbol("")), &all),
        (call(".u.add", "trade", symbol("A")), &all),
        (call(".u.sub", "", symbols(&["B.N", &"x".repeat(40)])), &["B.N"]),
        (symbols(&[".u.sub", "trade", "A"]), &["A"]),
        (call(".u.sub", "trade", list([])), &[]),
    ];
    for (request, expected) in steps {
        assert!(matches!(client.ask(request.clone()), Q::List(_)), "{request:?}");
        feed.publish(trades(0, &all));
        if !expected.is_empty() {
            assert_eq!(client.pushed().item(2).item(1), symbols(expected));
        }
        client.confirm();
    }
}

#[test]
fn the_stock_rdb_gets_every_schema_and_no_log() {
    let plant = Plant::start("tables = ['trade', 'quote']\nlog = false");
    let mut client = plant.client();
    plant.client().publish(trades(0, &["earlier"]));
    client.write(&string("(.u.sub[`;`];`.u `i`L)").message(1));
    let body = client.body(2);
    let quote = table(&["time", "sym", "bid"], trades(0, &[]));
    let pairs = [("quote", quote), ("trade", table(&TRADE, trades(0, &[])))];
    let position = list([longs(&[NULL]).item(0), symbol("")]);
    assert_eq!(
        Q::parse(&body),
        list([list(pairs.map(|(name, empty)| list([symbol(name), empty]))), position])
    );
    assert_eq!(body.windows(6).filter(|bytes| *bytes == [11, 4, 0, 0, 0, 0]).count(), 2, "`g#sym");
    let facts = list([symbols(&["quote", "trade"]), numbers(DATE, &[TODAY]).item(0)]);
    assert_eq!(client.ask(string("(.u.t;.u.d)")), facts);
}

#[test]
fn anything_else_is_an_error_and_changes_nothing() {
    let plant = Plant::start("");
    let mut client = plant.client();
    assert_eq!(client.ask(string("(.u.sub[`trade;`];.u.sub[`nope;`])")).error(), "nope");
    for source in
        ["system \"ls\"", ".u.sub[`trade;`];1+1", ".u.endofday[]", ".u.w", "{x}", ".u.sub[`a`b;`]"]
    {
        assert!(
            client.ask(string(source)).error().starts_with("tickweir evaluates no q"),
            "{source}"
        );
    }
    client.write(&frame(1, &from_hex("00000200000064000A00030000007B787DF500")));
    assert!(client.receive(2).error().ends_with("got `a function`"));
    assert!(client.ask(call(".u.sub", "trade", longs(&[1]))).error().ends_with("got long vector"));
    let crowd = call(".u.sub", "trade", symbols(&vec!["A"; 100_001]));
    assert_eq!(client.ask(crowd).error(), "a filter holds at most 100000 symbols");
    plant.client().publish(trades(0, &["A"]));
    client.confirm();
}

#[test]
fn a_timer_sends_one_message_a_beat() {
    let plant = Plant::start("batch = '200ms'");
    let (mut feed, mut subscriber) = (plant.client(), plant.subscriber(".u.sub[`trade;`]"));
    let update = |n| call(".u.upd", "trade", list(trades(n, &["A"]))).message(0);
    feed.write(&(0..100).flat_map(update).collect::<Vec<_>>());
    assert_eq!(subscriber.pushed(), published(trades(0, &["A"; 100])));
}

#[test]
fn the_day_ends_once_after_its_last_row() {
    let mut plant = Plant::start("batch = '1h'");
    let mut feed = plant.client();
    let mut subscribers =
        [".u.sub[`;`]", ".u.sub[`trade;`A]"].map(|source| plant.subscriber(source));
    feed.publish(trades(1, &["A"]));
    plant.pipeline().next_day(0);
    for subscriber in &mut subscribers {
        assert_eq!(
            [subscriber.pushed(), subscriber.pushed()],
            [published(trades(1, &["A"])), end(TODAY)]
        );
    }
    // Yesterday's id of A is now B's.
    feed.publish(trades(1, &["B", "A"]));
    assert_eq!(feed.ask(string(".u.d")), numbers(DATE, &[TODAY + 1]).item(0));
    plant.pipeline().end_day();
    plant.stop();
    for (subscriber, rows) in
        subscribers.iter_mut().zip([trades(1, &["B", "A"]), trades(2, &["A"])])
    {
        assert_eq!([subscriber.pushed(), subscriber.pushed()], [published(rows), end(TODAY + 1)]);
        assert_eq!(subscriber.remainder(), b"");
    }
    assert_eq!(feed.remainder(), b"");
}

#[test]
fn rows_from_other_sources_are_passed_on_until_the_last() {
    let mut plant = Plant::start("");
    let mut subscriber = plant.subscriber(".u.sub[`trade;`]");
    plant.pipeline().publish_trades("A", 1);
    assert_eq!(subscriber.pushed().item(2).item(1), symbols(&["A"]));
    plant.pipeline().next_day(1);
    plant.stop();
    assert_eq!(subscriber.pushed(), end(TODAY));
    assert_eq!(subscriber.pushed().item(2).item(1), symbols(&["B"]));
}

#[test]
fn rows_that_the_pipeline_refuses_hold_nothing_up() {
    let plant = Plant::start("");
    let (mut feed, mut subscriber) = (plant.client(), plant.subscriber(".u.sub[`trade;`]"));
    plant.pipeline().swallowing = true;
    feed.publish(trades(0, &["A"]));
    plant.pipeline().swallowing = false;
    feed.publish(trades(1, &["B"]));
    assert_eq!(subscriber.pushed(), published(trades(1, &["B"])));
}

#[test]
fn a_feed_that_hangs_up_without_reading_loses_no_update() {
    let plant = Plant::start("");
    let (mut feed, mut subscriber) = (plant.client(), plant.subscriber(".u.sub[`trade;`]"));
    let update = |n| call(".u.upd", "trade", list(trades(n, &["A"]))).message(0);
    feed.write(&(0..500).flat_map(update).collect::<Vec<_>>());
    drop(feed);
    (0..500).for_each(|n| assert_eq!(subscriber.pushed(), published(trades(n, &["A"]))));
}
