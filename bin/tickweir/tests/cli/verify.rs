//! `verify`, and real exchange days against an independent model and the exchange's snapshots.

use crate::support::*;
use std::process::Command;

fn simulated_day() -> Scene {
    let scene = Scene::new("");
    scene.output("simulate --out . --stocks 6 --events 20000 --snapshots");
    scene
}

/// The names of the simulated tick files, and of the snapshot file.
fn files(scene: &Scene) -> (String, String) {
    let names = std::fs::read_dir(scene.dir.path()).unwrap();
    let names = names.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let (snapshots, ticks): (Vec<_>, Vec<_>) =
        names.filter(|name| name.ends_with(".csv")).partition(|name| name.contains("snapshot"));
    (ticks.join(" "), snapshots.concat())
}

#[test]
fn a_simulated_day_matches_in_full_and_a_wrong_level_is_shown() {
    let scene = simulated_day();
    let (ticks, snapshots) = files(&scene);
    let command = format!("verify {ticks} --snapshots {snapshots} --at-least 100");
    let report = scene.output(&command);
    assert!(report.contains("(100.00%)") && !report.contains(": 0 of"), "{report}");

    let text = scene.read(&snapshots);
    let mut lines: Vec<Vec<_>> = text.lines().map(|line| line.split(',').collect()).collect();
    let column = lines[0].iter().position(|&name| name == "BidVolume3").unwrap();
    let middle = lines.len() / 2;
    lines[middle][column] = "987654";
    scene.write(&snapshots, &lines.iter().map(|cells| cells.join(",") + "\n").collect::<String>());
    let output = scene.command(&command).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    let marked: Vec<_> = report.lines().filter(|line| line.ends_with('<')).collect();
    assert_eq!(output.status.code(), Some(1));
    assert!(
        matches!(marked[..], [line] if line.starts_with("bid 3") && line.contains("987654")),
        "{report}"
    );
}

#[test]
fn snapshots_of_other_stocks_or_of_another_kind_are_refused() {
    let scene = simulated_day();
    let (ticks, snapshots) = files(&scene);
    let others = scene.read(&snapshots).replace(",60000", ",60100").replace(",00000", ",00200");
    scene.write(&snapshots, &others);
    scene.refuses(&format!("verify {ticks} --snapshots {snapshots}"), &["no snapshot shows"]);
    scene.refuses(&format!("verify {ticks} --snapshots config.toml"), &["config.toml", "header"]);
}

/// Runs the outside checker on every folder whose name `wanted` accepts.
fn check(table: &str, count: usize, wanted: impl Fn(&str) -> bool) {
    let Some(shared) = tickweir_testkit::shared("check") else { return };
    let folders = ["real", "converted"].map(|set| shared.join("../data").join(set));
    let folders = folders.iter().flat_map(|set| set.read_dir().unwrap()).map(Result::unwrap);
    let folders = folders.filter(|entry| wanted(&entry.file_name().to_string_lossy()));
    let mut checker = Command::new("python3");
    checker.arg(shared.join("check")).args([TICKWEIR, table]).args(folders.map(|it| it.path()));
    let output = checker.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.matches("ok ").count() >= count, "{said}");
}

#[test]
fn real_flow_equals_the_model() {
    check("flow", 7, |_| true);
}

#[test]
fn real_restored_orders_equal_the_model() {
    check("restored", 6, |name| !name.ends_with("-trades"));
}

#[test]
fn real_books_pass_through_the_exchanges_snapshots() {
    check("book", 5, |name| name.contains("20230201"));
}

#[test]
fn a_real_day_verifies_with_its_auctions() {
    let Some(day) = tickweir_testkit::shared("data/real/sse-600519-20230201-datayes") else {
        return;
    };
    let mut verify = Command::new(TICKWEIR);
    verify
        .args("verify entrust.csv trade.csv --snapshots snapshot.csv --date 2023-02-01".split(' '));
    let output = verify.current_dir(day).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success() && !report.contains("auctions: 0"), "{report}");
}
