//! Setting up a host: `doctor`, and the shells' completions.

use crate::support::*;
use std::process::Command;

/// With a made-up host, in which only `/dev/shm` exists.
fn scene(config: &str) -> Scene {
    let scene = Scene::new(config);
    std::fs::create_dir_all(scene.path("host/dev/shm")).unwrap();
    scene
}

#[test]
fn warnings_fail_only_a_strict_check_and_failures_any() {
    let scene = scene("");
    let said = scene.output("doctor @ --root host");
    assert!(said.contains("WARN  pinning") && said.contains("mend: "), "{said}");
    scene.refuses("doctor @ --root host --strict", &["failures: 0, warnings: "]);
    for (config, words) in [
        ("placement.cores = [100000]", "failures: 1"),
        ("shm_budget = '1MiB'", "`shm_budget` must be at least"),
        ("monitor.stale_after = '-1s'", "config.toml:7:23"),
        ("history.tables = ['nothing']", "`nothing`"),
        ("kdb.max_connections = 0", "max_connections"),
        ("[[szse]]\naddress = 'portless'", "host:port"),
    ] {
        scene.configure(config);
        scene.refuses("doctor @ --root host --jitter 10ms", &[words]);
    }
}

#[test]
fn a_change_that_a_restart_would_refuse_is_found_while_the_pipeline_runs() {
    let scene = scene("");
    let _pipeline = scene.run();
    push_trades(&mut scene.producer(), [1]);
    eventually("the day has rows", || scene.output("doctor @ --root host").contains("can go on"));
    scene.configure("flow.rule = 'sina'");
    let output = scene.command("doctor @ --root host").output().unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(!output.status.success() && said.contains("`flow` has changed"), "{said}");
}

#[test]
fn jitter_is_not_measured_beside_a_pipeline_unless_asked_for() {
    let scene = scene("placement.pin = true");
    scene.write("host/dev/shm/tickweir.prod.lock", "");
    assert!(scene.output("doctor @ --root host").contains("take a core from instance `prod`"));
    assert!(
        scene.output("doctor @ --root host --jitter 20ms").contains("pauses over 10µs in 20ms")
    );
    assert!(scene.output("doctor @ --jitter 0").contains("/dev/shm space"));
}

#[test]
fn bash_completes_commands_and_options() {
    let scene = scene("");
    for shell in ["zsh", "fish"] {
        assert!(scene.output(&format!("completions {shell}")).contains("jitter"));
    }
    let script = scene.output("completions bash");
    scene.write("completions", &script);
    let complete = |words: &str, last: usize| {
        let ask = format!(
            "source completions; COMP_WORDS=({words}); COMP_CWORD={last}
            _tickweir tickweir ${{COMP_WORDS[{last}]}} ${{COMP_WORDS[{last} - 1]}}; echo ${{COMPREPLY[@]}}"
        );
        let output = Command::new("bash").args(["-c", &ask]).current_dir(scene.dir.path()).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert_eq!(complete("tickweir doc", 1), "doctor\n");
    assert_eq!(complete("tickweir doctor --j", 2), "--jitter\n");
}
