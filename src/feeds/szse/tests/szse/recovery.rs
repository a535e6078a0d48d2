//! The client against the gateway, over real sockets.

use crate::support::{Client, Named, config_for, day};
use std::collections::BTreeMap;
use std::time::Duration;
use tickweir_schema::{Tick, Timestamp};
use tickweir_szse::{ClientConfig, Faults, Gateway, GatewayConfig, Note, Port};

fn quick() -> GatewayConfig {
    GatewayConfig { channel_heartbeat: Duration::from_millis(50), ..GatewayConfig::default() }
}

fn publish(gateway: &Gateway, ticks: &[Named]) {
    gateway.publish(ticks.iter().copied()).unwrap();
}

fn is_request(note: &Note) -> bool {
    matches!(note, Note::ResendAsked { .. })
}

fn is_new_day(note: &Note) -> bool {
    matches!(note, Note::NewDay { .. })
}

#[test]
fn a_clean_feed_needs_no_resend_even_when_the_receiver_blocks() {
    let (gateway, ticks) = (Gateway::bind(quick()).unwrap(), day(0, 3, 100_000));
    assert!(!gateway.has_had_client());
    let mut client = Client::logged_on(config_for(&gateway), &[]);
    assert!(gateway.has_had_client());
    publish(&gateway, &ticks);
    client.expect(&ticks);
    assert_eq!(
        (client.duplicates, client.count(is_request), client.count(Note::is_warning)),
        (0, 0, 0)
    );
    client.stop();
}

#[test]
fn every_tick_arrives_through_every_fault() {
    for seed in 0..4 {
        let faults = Faults {
            seed,
            drop: 0.02,
            duplicate: 0.02,
            split: 0.01,
            corrupt: 0.0005,
            disconnect: 0.0005,
        };
        let gateway =
            Gateway::bind(GatewayConfig { faults, resend_limit: 700, ..quick() }).unwrap();
        let (ticks, mut client) =
            (day(seed as i64, 3, 20_000), Client::logged_on(config_for(&gateway), &[]));
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for burst in ticks.chunks(200) {
                    publish(&gateway, burst);
                    std::thread::sleep(Duration::from_millis(2));
                }
            });
            client.expect(&ticks);
        });
        assert!(client.count(|note| matches!(note, Note::BadFrame { .. })) > 0);
        assert!(client.duplicates > 0 && client.count(is_request) > 100);
        assert_eq!(client.count(is_new_day), 0);
        client.stop();
    }
}

#[test]
fn a_late_joiner_fetches_the_day_in_parts() {
    let gateway = Gateway::bind(GatewayConfig { resend_limit: 1_000, ..quick() }).unwrap();
    let ticks = day(0, 2, 20_000);
    publish(&gateway, &ticks);
    gateway.end_day();
    let mut client = Client::start(config_for(&gateway), &[]);
    client.expect(&ticks);
    assert!(client.count(is_request) > 20);
    client.stop();
}

#[test]
fn a_client_that_keeps_restarting_gets_only_what_it_lacks() {
    let (gateway, ticks) = (Gateway::bind(quick()).unwrap(), day(0, 2, 10_000));
    let mut held = BTreeMap::new();
    for part in ticks.chunks(500) {
        let (while_down, while_up) = part.split_at(part.len() / 2);
        publish(&gateway, while_down);
        let mut client = Client::logged_on(config_for(&gateway), &Vec::from_iter(held.clone()));
        publish(&gateway, while_up);
        client.expect(part);
        assert_eq!(client.count(is_new_day), 0);
        client.stop();
        held.extend(part.iter().map(|(_, tick)| (tick.channel, tick.seq)));
    }
}

#[test]
fn only_the_chosen_channels_are_taken() {
    let (gateway, mut ticks) = (Gateway::bind(quick()).unwrap(), day(0, 3, 4_000));
    publish(&gateway, &ticks[..2_000]);
    let mut client =
        Client::logged_on(ClientConfig { channels: vec![2012], ..config_for(&gateway) }, &[]);
    publish(&gateway, &ticks[2_000..]);
    ticks.retain(|(_, tick)| tick.channel == 2012);
    client.expect(&ticks);
    client.stop();
}

#[test]
fn ticks_that_the_gateway_has_forgotten_are_reported_and_the_rest_arrive() {
    let gateway = Gateway::bind(GatewayConfig { retained: 300, ..quick() }).unwrap();
    let ticks = day(0, 1, 1_000);
    publish(&gateway, &ticks);
    let mut client = Client::start(config_for(&gateway), &[]);
    client.expect(&ticks[ticks.len() - 300..]);
    client.await_note(|note| note.to_string().contains("of channel 2011 are unavailable"));
    client.stop();
}

#[test]
fn losses_are_recovered_on_a_new_day_too() {
    let faults = Faults { drop: 0.05, ..Faults::default() };
    let gateway = Gateway::bind(GatewayConfig { faults, ..quick() }).unwrap();
    let mut client = Client::logged_on(config_for(&gateway), &[]);
    for number in 0..3 {
        let ticks = day(number, 2, 3_000);
        publish(&gateway, &ticks);
        client.expect(&ticks);
        assert_eq!(client.count(is_new_day), 2 * number as usize);
    }
    client.stop();
}

#[test]
fn a_gateway_that_comes_back_on_a_busier_day_is_fetched_from_the_start() {
    let (gateway, yesterday, today) =
        (Gateway::bind(quick()).unwrap(), day(0, 1, 500), day(1, 1, 3_000));
    let mut client = Client::logged_on(config_for(&gateway), &[]);
    publish(&gateway, &yesterday);
    client.expect(&yesterday);
    let (address, resend_address) = (gateway.address(), gateway.resend_address());
    drop(gateway);
    client.await_note(|note| matches!(note, Note::Disconnected { port: Port::RealTime, .. }));

    let gateway = Gateway::bind(GatewayConfig { address, resend_address, ..quick() }).unwrap();
    publish(&gateway, &today[..2_000]);
    client.await_note(|note| *note == Note::Connected { port: Port::RealTime });
    publish(&gateway, &today[2_000..]);
    client.expect(&today);
    client.stop();
}

#[test]
fn resuming_from_yesterdays_numbers_fetches_today() {
    let (gateway, ticks) = (Gateway::bind(quick()).unwrap(), day(1, 1, 1_000));
    publish(&gateway, &ticks);
    let mut client = Client::start(config_for(&gateway), &[(2011, 30_000_000)]);
    client.expect(&ticks);
    assert_eq!(client.count(is_new_day), 1);
    client.stop();
}

#[test]
fn one_wild_stamp_is_no_new_day() {
    let (gateway, mut ticks) = (Gateway::bind(quick()).unwrap(), day(0, 1, 1_000));
    ticks[500].1 =
        Tick { time: Timestamp(ticks[500].1.time.0 + 9 * Timestamp::DAY), ..ticks[500].1 };
    let mut client = Client::logged_on(config_for(&gateway), &[]);
    publish(&gateway, &ticks);
    client.expect(&ticks);
    assert_eq!(client.count(is_new_day), 0);
    client.stop();
}
