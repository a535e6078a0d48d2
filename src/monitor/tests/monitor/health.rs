//! When silence is staleness.

use crate::config;
use tickweir_client::{Status, WriterState};
use tickweir_monitor::{Health, Reading, Settings};
use tickweir_schema::{Timestamp, Zone};

/// In Beijing. 2024-01-02 was a Tuesday.
fn at(time: &str) -> Timestamp {
    let local = if time.contains('T') { time.to_owned() } else { format!("2024-01-02T{time}") };
    Zone::default().instant(local.parse().unwrap()).unwrap()
}

/// Each feed is named with the time of its last row.
fn reading(now: &str, feeds: &[(&str, &str)]) -> Reading {
    let mut counters = Vec::new();
    for &(feed, last) in feeds {
        let names = match feed {
            "sse" => ["last_sse_time", "sse_ticks", "ticks"],
            "szse" => ["last_szse_time", "szse_ticks", "ticks"],
            "pushed" => ["last_row_time", "rows", "last_input_time"],
            _ => ["last_row_time", "rows", "rows"],
        };
        counters.extend(names.map(str::to_owned).into_iter().zip([at(last).0 as u64, 1, 1]));
    }
    let status = Status {
        state: WriterState::Running,
        pid: 1,
        day: 20240102,
        generation: 1,
        lineage: 1,
        heartbeat: at(now),
        symbols: 0,
        rows: Vec::new(),
        counters,
    };
    let (instance, ring_rows, latencies, producers, incomplete_books) = Default::default();
    Reading { instance, taken: at(now), status, ring_rows, latencies, producers, incomplete_books }
}

fn problems(settings: &str, reading: &Reading) -> String {
    Health::of(reading, &Settings::of(&config(settings)).unwrap()).problems.join("; ")
}

#[test]
fn silence_counts_only_within_a_session() {
    for (now, last, overdue) in [
        ("10:00:30", "10:00", None),
        ("10:00:31", "10:00", Some(31)),
        ("09:29:59", "09:25", None),
        ("09:30:20", "09:25", None),
        ("12:00", "11:30", None),
        ("13:00:30", "11:30", None),
        ("13:01", "11:30", Some(60)),
        ("14:59", "14:57", None),
        ("20:00", "15:00", None),
        ("2024-01-06T10:00", "2024-01-06T09:00", None),
    ] {
        let expected =
            overdue.map(|seconds| format!("feed `sse` is stale: nothing for {seconds} s"));
        for settings in ["", "zone = 'America/New_York'"] {
            let found = problems(settings, &reading(now, &[("sse", last)]));
            assert_eq!(found, expected.clone().unwrap_or_default(), "at {now}");
        }
    }
}

#[test]
fn one_exchange_cannot_hide_the_others_silence() {
    let reading = reading("10:05", &[("sse", "10:05"), ("szse", "10:00")]);
    assert_eq!(problems("", &reading), "feed `szse` is stale: nothing for 300 s");
    assert_eq!(problems("monitor.feeds = ['sse']", &reading), "");
    assert_eq!(problems("monitor.stale_after = '5m'", &reading), "");
}

#[test]
fn a_feed_that_never_began_is_stale_only_if_named_and_due() {
    let (reading, named) = (reading("10:00", &[]), "[monitor]\nfeeds = ['szse']\n");
    assert_eq!(problems("", &reading), "");
    assert_eq!(problems(named, &reading), "feed `szse` is stale: nothing for 1800 s");
    for holidays in ["[2024-01-01, 2024-01-02]", "['2024-01-02']"] {
        assert_eq!(problems(&format!("{named}holidays = {holidays}"), &reading), "");
    }
}

#[test]
fn reference_data_may_come_once() {
    assert_eq!(problems("", &reading("10:00", &[("loaded", "00:00")])), "");
    assert_eq!(problems("", &reading("10:00", &[("pushed", "08:00"), ("sse", "10:00")])), "");
    assert!(problems("", &reading("10:00", &[("pushed", "09:50")])).contains("`tables` is stale"));
}

#[test]
fn sessions_of_ones_own_are_in_the_configured_zone() {
    let settings = "zone = 'UTC'\n[monitor]\nsessions = ['12:00-24:00']\nweekends = true";
    let silent_at = |now| problems(settings, &reading(now, &[("sse", "2024-01-06T01:00")]));
    assert_eq!(silent_at("2024-01-06T19:00"), "");
    assert_eq!(silent_at("2024-01-06T20:01"), "feed `sse` is stale: nothing for 60 s");
}

#[test]
fn a_frozen_or_dead_pipeline_is_unhealthy_at_any_hour() {
    let mut reading = reading("20:00", &[]);
    reading.status.heartbeat = at("19:59:50");
    assert_eq!(problems("", &reading), "a stage has stopped, 10 s ago");
    reading.status.state = WriterState::Dead;
    assert!(problems("", &reading).contains("`dead`"));
}

#[test]
fn mistakes_in_the_section_are_placed() {
    for (line, words) in [
        ("listen = '9464'", "socket address"),
        ("lisen = '127.0.0.1:1'", "unknown field"),
        ("feeds = ['bse']", "unknown variant"),
        ("stale_after = '0s'", "above zero"),
        ("sessions = ['21:00-02:30']", "spans midnight"),
        ("sessions = ['morning']", "write a session"),
        ("holidays = [20240102]", "write a holiday"),
    ] {
        let error = Settings::of(&config(&format!("[monitor]\n{line}"))).unwrap_err().to_string();
        assert!(error.starts_with("test.toml:2:") && error.contains(words), "{error}");
    }
}
