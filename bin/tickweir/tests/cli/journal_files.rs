//! Journals on disk: resuming files, damage, and the stored format.

use crate::support::*;
use std::fs;
use tickweir_pipeline::{Config, Control, Pipeline};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

#[test]
fn a_journal_of_format_1_gives_the_rows_that_it_always_gave() {
    let scene = Scene::new("");
    for table in ["flow", "notes", "rejected"] {
        let expected = fs::read_to_string(format!("{FIXTURE}/{table}.csv")).unwrap();
        assert_eq!(scene.output(&format!("replay {FIXTURE} --print {table}")), expected);
    }
}

#[test]
fn files_without_sequence_numbers_resume_from_any_cut_and_add_nothing_twice() {
    let scene = Scene::new("");
    scene.output("simulate --layout trades --exchanges sse --events 30000 --out files");
    let expected = scene.output("replay files --print flow");
    let again = || assert!(scene.output("replay files --data-dir data --print flow") == expected);
    again();
    let whole = fs::read(scene.journal()).unwrap();
    again();
    assert!(fs::read(scene.journal()).unwrap() == whole);
    for length in [whole.len() - 1, whole.len() - 30, whole.len() / 2, 200] {
        fs::write(scene.journal(), &whole[..length]).unwrap();
        again();
        assert!(scene.output("journal list data").contains("ended"));
        assert!(scene.output("replay data --print flow") == expected);
    }
}

#[test]
fn an_interrupted_replay_resumes() {
    let scene = Scene::new("");
    scene.output("simulate --events 5000 --out files");
    let mut slow = scene.spawn("run", "replay files --data-dir data --speed 200/s @");
    scene.await_pipeline(&mut slow);
    eventually("some ticks are in", || scene.counter("ticks") > 10);
    slow.stop();
    assert!(scene.output("journal list data").contains("open"));
    scene.output("replay files --data-dir data @");
    assert!(
        scene.output("replay data --print restored")
            == scene.output("replay files --print restored")
    );
}

#[test]
fn other_files_for_the_same_date_are_added_only_if_they_are_new() {
    let scene = Scene::new("");
    scene.output("simulate --exchanges sse --events 2000 --out sse");
    scene.output("simulate --exchanges szse --events 2000 --out szse");
    let journal = |inputs: &str| format!("replay {inputs} --data-dir data --print rejected");
    scene.output(&journal("sse"));
    scene.output(&journal("szse"));
    let before = scene.output("replay data --print tick");
    scene.refuses(&journal("sse szse"), &["--data-dir"]);
    assert!(scene.output("replay data --print tick") == before);
    assert_eq!(
        before.lines().count(),
        scene.output("replay sse szse --print tick").lines().count()
    );
}

#[test]
fn damage_in_the_middle_is_refused_with_its_place_until_it_is_cut() {
    let scene = Scene::new("");
    let pipeline = scene.run();
    push_trades(&mut scene.producer(), 1..=100);
    pipeline.stop();
    scene.output("clean @");
    assert!(scene.output("journal verify data").contains("ok"));
    let mut bytes = fs::read(scene.journal()).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 4;
    fs::write(scene.journal(), &bytes).unwrap();
    for command in ["run @", "replay data --print flow", "journal verify data", "journal dump data"]
    {
        scene.refuses(command, &["input.twj is damaged at byte"]);
    }
    assert!(fs::read(scene.journal()).unwrap() == bytes);
    assert!(scene.output("journal cut data").contains("kept in"));
    scene.run().stop();
}

#[test]
fn a_replay_that_meets_damage_prints_every_row_before_it() {
    let scene = Scene::new("placement = { threads = 'one' }");
    scene.output("simulate --events 40000 --out files");
    scene.output("replay files --data-dir data --print flow_60m");
    let mut bytes = fs::read(scene.journal()).unwrap();
    let late = bytes.len() / 10 * 7;
    bytes[late] ^= 4;
    fs::write(scene.journal(), bytes).unwrap();
    let [one_thread, usual] = ["replay data --print book @", "replay data --print book"]
        .map(|command| scene.command(command).output().unwrap());
    assert!(!usual.status.success() && usual.stdout.len() > 100_000);
    assert!(usual.stdout == one_thread.stdout);
}

#[test]
fn a_stop_during_recovery_writes_what_only_the_ring_had() {
    let scene = Scene::new("");
    let (pipeline, mut producer) = (scene.run(), scene.producer());
    let lengths = [1..=50, 51..=100].map(|numbers| {
        let last = *numbers.end() as u64;
        push_trades(&mut producer, numbers);
        eventually("they are written", || scene.counter("journal_written") > last + 1);
        fs::metadata(scene.journal()).unwrap().len()
    });
    drop((pipeline, producer));
    fs::File::options().write(true).open(scene.journal()).unwrap().set_len(lengths[0]).unwrap();

    let (config, control) = (Config::load(Some(&scene.path("config.toml"))), Control::default());
    control.stop.store(true, std::sync::atomic::Ordering::Relaxed);
    Pipeline::new(config.unwrap()).unwrap().run(&control).unwrap();
    assert_eq!(scene.output("replay data --print trade").lines().count(), 1 + 100);
}

#[test]
fn a_journal_replays_by_day_by_time_and_under_new_settings() {
    let scene = Scene::new(
        "[[engine]]\nname = 'volume'\nkind = 'reactive'\ninput = 'trade'\nby = ['sym']\nselect = ['cumsum(qty) AS total']",
    );
    scene.output("simulate --events 3000 --days 2 --out files");
    let all = scene.output("replay files --data-dir data --print trade");
    let chosen = |line: &&str| ("2024-01-03T10:00".."2024-01-03T11:00").contains(line);
    let hour = scene.output("replay data --date 2024-01-03 --from 10:00 --to 11:00 --print trade");
    assert!(hour.lines().count() > 10);
    assert!(hour.lines().skip(1).eq(all.lines().filter(chosen)));
    assert!(
        scene.output("replay data --print volume @")
            == scene.output("replay files --print volume @")
    );
    scene.refuses("replay data --date 2024-01-09 --print trade", &["no journal of 2024-01-09"]);
}
