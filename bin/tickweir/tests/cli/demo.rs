//! The README's first command, and the limits of `/dev/shm`.

use crate::support::*;
use rustix::process::Signal;
use std::process::Command;

#[test]
fn the_demo_shows_flow_and_latency_and_cleans_up() {
    let scene = Scene::new("");
    let shown =
        scene.output(&format!("demo --instance {} --duration 1.5 --rate 20000", scene.instance));
    for words in ["net inflow", ".SH", "end_to_end", "p99"] {
        assert!(shown.contains(words), "{shown}");
    }
    assert_eq!(scene.segments(), [] as [std::path::PathBuf; 0]);
    assert!(!scene.path("home").exists(), "the demo journalled its made-up ticks");
}

#[test]
fn the_demo_fits_in_dockers_shared_memory_and_stops_on_an_interrupt() {
    let scene = Scene::new("");
    let mut demo = scene.spawn("run", &format!("demo --instance {} --rate 5000", scene.instance));
    scene.await_pipeline(&mut demo);
    let bytes: u64 = scene.segments().iter().map(|file| file.metadata().unwrap().len()).sum();
    assert!(bytes <= 48 << 20, "{bytes}");
    let printed = scene.output(&format!("tail flow -n 5 --instance {}", scene.instance));
    assert_eq!(column(&printed, "total_amount").len(), 5);
    demo.signal(Signal::INT);
    assert!(demo.wait().success(), "{}", scene.read("run.err"));
}

#[test]
fn a_budget_beyond_dev_shm_is_refused_with_both_sizes() {
    let scene = Scene::new("shm_budget = '4TiB'");
    scene.refuses("run @", &["/dev/shm is too full", "bytes needed", "bytes free", "--shm-size"]);
    scene.configure("shm_budget = '1MiB'");
    scene.refuses("run @", &["`shm_budget` must be at least"]);
}

#[test]
fn every_command_has_help() {
    let listing =
        String::from_utf8(Command::new(TICKWEIR).arg("--help").output().unwrap().stdout).unwrap();
    let lines = listing
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty());
    let commands: Vec<_> = lines.filter_map(|line| line.split_whitespace().next()).collect();
    assert!(commands.len() > 8, "{listing}");
    for command in commands {
        let help = Command::new(TICKWEIR).args(["help", command]).output().unwrap();
        // A plain `cargo test` does not build the program that answers for two of them.
        let is_not_built = String::from_utf8_lossy(&help.stderr).contains("needs tickweir-db");
        let may_be_missing = is_not_built && std::env::var_os("TICKWEIR_BUILT").is_none();
        assert!(help.status.success() && help.stdout.len() > 50 || may_be_missing, "{command}");
    }
}
