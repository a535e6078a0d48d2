//! Users, limits and slow subscribers.

use crate::plant::*;
use crate::q::*;
use std::io::{Read, Write};
use tickweir_client::Instance;
use tickweir_kdb::Server;
use tickweir_schema::Reason;

fn users_file(text: &str) -> (tempfile::NamedTempFile, String) {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text.as_bytes()).unwrap();
    let setting = format!("users = '{}'", file.path().display());
    (file, setting)
}

fn refusal(settings: &str) -> String {
    let config = toml::from_str(settings).unwrap();
    Server::bind(&config, &Instance::default(), None).err().unwrap().to_string()
}

#[test]
fn each_user_has_only_its_rights() {
    let text = "\u{feff}# desk\r\nfeed:a:b:publish\r\n\r\nrdb:pw:Subscribe\r\nops:pw:publish, subscribe\r\n";
    let (_file, setting) = users_file(text);
    let plant = Plant::start(&setting);
    for wrong in ["", "feed", "feed:", "feed:a", "feed:a:bc", "nobody:pw", "rdb:a:b"] {
        assert!(plant.login(wrong).is_none(), "{wrong}");
    }
    let [mut feed, mut rdb, mut ops] =
        ["feed:a:b", "rdb:pw", "ops:pw"].map(|user| plant.login(user).unwrap());
    for source in [".u.sub[`;`]", ".u.L"] {
        assert_eq!(feed.ask(string(source)).error(), "this user has no right to subscribe");
    }
    ops.ask(string(".u.sub[`trade;`]"));
    let update = call(".u.upd", "trade", list(trades(0, &["X"])));
    assert_eq!(rdb.ask(update.clone()).error(), "trade: this user has no right to publish");
    rdb.tell(update);
    assert_eq!(rdb.remainder(), b"");
    feed.publish(trades(0, &["A"]));
    assert_eq!(ops.pushed(), published(trades(0, &["A"])));
    assert_eq!(plant.pipeline().rejected.len(), 1);
}

#[test]
fn bad_settings_are_refused_before_listening() {
    assert!(refusal("listen = '0.0.0.0:0'").starts_with("[kdb] `users` must name a password file"));
    assert!(refusal("listen = '[::]:0'").starts_with("[kdb] `users` must name a password file"));
    assert!(refusal("listen = '5010'").starts_with("[kdb] `listen` must be host:port"));
    assert!(refusal("").starts_with("[kdb] `listen` is missing"));
    let local = |setting: &str| refusal(&format!("listen = '127.0.0.1:0'\n{setting}"));
    assert_eq!(local("log = true"), "[kdb] `log` needs the journal to be on");
    assert_eq!(local("max_message = '3 GiB'"), "[kdb] `max_message` must be from 1 KiB to 2 GiB");
    assert_eq!(local("batch = '-1s'"), "[kdb] `batch` must be 0s to 1h");
    for (text, expected) in [
        ("a:b:publish\nfeed:secret", "line 2: write user:password:rights"),
        ("feed:secret:all", "line 1: write user:password:rights"),
        ("feed::publish", "line 1: the user and the password cannot be empty"),
        ("a:secret:publish\na:c:subscribe", "line 2: this user is already listed"),
        ("# nobody", "with no user"),
    ] {
        let (_file, setting) = users_file(text);
        let problem = local(&setting);
        assert!(problem.contains(expected) && !problem.contains("secret"), "{problem}");
    }
}

#[test]
fn a_handshake_is_short_and_prompt() {
    let plant = Plant::start("handshake_timeout = '1s'");
    let (mut silent, mut endless) = (plant.dial(), plant.dial());
    for (greeting, answer) in [(&b"old\0"[..], 0), (b"\0\0", 0), (b"\x01\0", 1), (b"u:p\x06\0", 3)]
    {
        let (mut client, mut capability) = (plant.dial(), [9]);
        client.write(greeting);
        client.0.read_exact(&mut capability).unwrap();
        assert_eq!(capability, [answer]);
        client.confirm();
    }
    let mut patient = plant.client();
    endless.write(&[b'x'; 1024]);
    assert_eq!([silent.remainder(), endless.remainder()], [b""; 2]);
    patient.confirm();
}

#[test]
fn connections_are_limited_and_their_places_reused() {
    let plant = Plant::start("max_connections = 2");
    let (mut feed, leaver) = (plant.client(), plant.subscriber(".u.sub[`;`]"));
    assert!(plant.login("third").is_none());
    drop(leaver);
    feed.confirm();
    let mut heir = plant.client();
    feed.publish(trades(0, &["A"]));
    heir.confirm();
}

#[test]
fn a_long_message_is_refused_from_its_header() {
    let plant = Plant::start("max_message = '1 KiB'");
    let [mut asking, mut telling, mut lost, mut packed] = [(); 4].map(|()| plant.client());
    asking.write(&[1, 1, 0, 0, 255, 255, 255, 255]);
    let text = "unreadable message: it has 4294967295 bytes, and `max_message` is 1024";
    assert_eq!(asking.receive(2).error(), text);
    telling.write(&[1, 0, 0, 0, 1, 4, 0, 0]);
    assert_eq!([asking.remainder(), telling.remainder()], [b""; 2]);
    lost.write(b"GET / HTTP/1.1\r\n");
    assert_eq!(lost.remainder(), b"");
    packed.write(&[1, 1, 1, 0, 12, 0, 0, 0, 255, 255, 255, 255]);
    assert_eq!(packed.receive(2).error(), text);
    packed.confirm();
    let reasons: Vec<_> = plant.pipeline().rejected.iter().map(|row| row.reason).collect();
    assert_eq!(reasons, [Reason::LIMIT, Reason::INVALID]);
}

#[test]
fn a_slow_subscriber_is_cut_off_and_the_others_get_everything() {
    let plant = Plant::start("max_queue = '256 KiB'");
    let [mut slow, mut quick] = [(); 2].map(|()| plant.subscriber(".u.sub[`trade;`]"));
    rustix::net::sockopt::set_socket_recv_buffer_size(&slow.0, 64 * 1024).unwrap();
    let (mut feed, name) = (plant.client(), "x".repeat(32));
    let rows = trades(0, &[name.as_str(); 1000]);
    let update = call(".u.upd", "trade", list(rows.clone())).message(0);
    let expected = published(rows).message(0);
    // More than the kernel's buffers hold.
    let messages = 8_000_000 / expected.len();
    for _ in 0..messages {
        feed.write(&update);
        assert!(quick.body(0) == expected[8..]);
    }
    let got = slow.remainder();
    assert!(got.len() < messages * expected.len() && expected.repeat(messages).starts_with(&got));
}

#[test]
fn a_subscriber_is_cut_off_rather_than_miss_rows() {
    let plant = Plant::start("log = true");
    let [mut loser, mut other] =
        [".u.sub[`trade;`]", ".u.sub[`quote;`]"].map(|source| plant.subscriber(source));
    plant.pipeline().next_day(2 * SLOTS);
    assert_eq!(loser.pushed(), other.pushed(), "the end of the day");
    assert_eq!(loser.remainder(), b"");
    other.confirm();
}
