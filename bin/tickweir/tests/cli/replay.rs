//! Replaying files.

use crate::support::*;
use std::io::Read;
use std::process::Stdio;

const HEADER: &str = "SecurityID,TradeTime,TradePrice,TradeQty,TradeAmount,BuyNum,SellNum\n";

#[test]
fn every_placement_gives_the_same_rows_in_the_same_order() {
    let scene = Scene::new("");
    scene.output("simulate --events 12000 --stocks 24 --channels 3 --out files");
    let engine = "[[engine]]\nname = 'bars'\nkind = 'time_series'\ninput = 'trade'\nby = ['sym']\nwindow = '10m'\nselect = ['sum(qty) AS volume']";
    let tables_with = |placement: &str| {
        scene.configure(&format!("placement = {{ pin = false, {placement} }}\n{engine}"));
        let tables =
            "tick,restored,order_fill,flow,flow_60m,trade,quote,book,queue,auction,rejected";
        scene.output(&format!("replay files --out out --tables {tables},bars @"));
        let files =
            std::fs::read_dir(scene.path("out")).unwrap().map(|entry| entry.unwrap().path());
        files
            .map(|path| (path.clone(), std::fs::read(path).unwrap()))
            .collect::<std::collections::BTreeMap<_, _>>()
    };
    let expected = tables_with("threads = 'one'");
    assert!(
        expected.len() == 12 && expected.values().filter(|rows| rows.len() > 2_000).count() == 11
    );
    for placement in [
        "threads = 'each'",
        "shards = 3",
        "shards = 4, threads = 'one'",
        "shards = 2, threads = 'each'",
        "shards = 2, threads = [['sequencer', 'reconstruction'], ['per_order', 'per_stock'], ['engines']]",
        "threads = [['sequencer', 'reconstruction', 'per_order', 'per_stock'], ['engines']]",
    ] {
        for ((path, rows), expected) in tables_with(placement).iter().zip(expected.values()) {
            assert!(rows == expected, "{} differs with {placement}", path.display());
        }
    }
}

#[test]
fn shared_memory_has_the_rows_that_print_gives() {
    let scene = Scene::new("placement = { pin = false, shards = 2, threads = 'each' }");
    scene.output("simulate --events 2000 --out files");
    scene.output("replay files @");
    let sorted = |printed: String| {
        printed.lines().map(str::to_owned).collect::<std::collections::BTreeSet<_>>()
    };
    for table in ["flow", "restored", "quote", "order_fill"] {
        assert_eq!(
            sorted(scene.output(&format!("tail {table} @"))),
            sorted(scene.output(&format!("replay files --print {table}")))
        );
    }
}

#[test]
fn prices_round_and_a_bad_cell_is_named_by_file_line_and_column() {
    let scene = Scene::new("");
    let good = "600519,2023.02.01T09:30:00.020,1801.00999999999999,100,180101,2,1\n";
    scene.write("trades.csv", &format!("{HEADER}{good}"));
    let printed = scene.output("replay trades.csv --print trade");
    assert!(
        printed
            .lines()
            .nth(1)
            .unwrap()
            .starts_with("2023-02-01T09:30:00.020,600519.SH,1801.01,100,180101.00,"),
        "{printed}"
    );
    scene.write("trades.csv", &format!("{HEADER}{good}{}", good.replace(",100,", ",lots,")));
    scene.refuses("replay trades.csv --out out", &["trades.csv", "3", "TradeQty"]);
    assert_eq!(
        std::fs::read_dir(scene.path("out")).into_iter().flatten().count(),
        0,
        "half a result was left"
    );
}

#[test]
fn mistakes_in_a_request_or_a_configuration_say_where_they_are() {
    let scene = Scene::new("");
    scene.write("trade.csv", &format!("{HEADER}600519,2023.02.01T09:30:00.020,10,100,1000,2,1\n"));
    scene.refuses("replay trade.csv --print flwo", &["no table `flwo`", "flow_60m"]);
    scene.refuses("replay trade.csv --out .", &["would overwrite"]);
    scene.refuses("replay nowhere.csv --print flow", &["nowhere.csv"]);
    scene.refuses("replay --input flow=trade.csv --print flow", &["[[table]]"]);
    scene.refuses("replay trade.csv --instance ../x", &["cannot name an instance"]);
    for (text, expected) in [
        ("\n\ninstanse = 'x'", &["bad.toml:3:1", "instanse"][..]),
        ("zone = 'Mars/Olympus'", &["bad.toml:1:8", "unknown time zone"]),
        ("tables = ['flow', 'flwo']", &["bad.toml:1:19", "flwo"]),
        ("[placement]\nthreads = [['sequencer']]", &["bad.toml:2:", "in order"]),
        ("[[table]]\nname = 't'\ncolumns = ['a float']", &["bad.toml:3:12", "unknown column type"]),
        ("[sequencing]\nfiles = 'split'", &["bad.toml:2:9", "gapless"]),
    ] {
        scene.write("bad.toml", text);
        scene.refuses(
            &format!("replay trade.csv --config bad.toml --instance {}", scene.instance),
            expected,
        );
    }
}

#[test]
fn a_password_written_in_the_configuration_is_refused_and_not_shown() {
    let scene = Scene::new("[[szse]]\naddress = '127.0.0.1:1'\npassword = 'hunter2'\n");
    scene.refuses("run @", &["password_env"]);
    let said = scene.command("run @").output().unwrap().stderr;
    assert!(!String::from_utf8(said).unwrap().contains("hunter2"));
}

#[test]
fn users_tables_merge_by_time_and_may_replace_a_built_in_one() {
    let columns = "columns = ['time timestamp', 'sym symbol', 'x i64']";
    let scene = Scene::new(&format!("[[table]]\nname = 'trade'\n{columns}"));
    scene.write("a.csv", "time,sym,x\n2024-01-02 09:30:01,a,1\n2024-01-02 09:30:03,a,3\n");
    scene.write("b.csv", "time,sym,x\n2024-01-02 09:30:02,b,2\n2024-01-02 09:30:03,b,4\n");
    let printed = scene
        .output("replay --input trade=a.csv --input trade=b.csv --data-dir data --print trade @");
    assert_eq!(
        (column(&printed, "x"), column(&printed, "sym")),
        (vec!["1", "2", "3", "4"], vec!["a", "b", "a", "b"])
    );
    assert_eq!(scene.output("replay data --print trade"), printed);
}

#[test]
fn times_of_day_beside_market_files_are_of_the_markets_date() {
    let scene = Scene::new("[[table]]\nname = 'marks'\ncolumns = ['time timestamp', 'x i64']");
    scene.write("marks.csv", "time,x\n14:00:00,1\n");
    scene.output("simulate --events 100 --date 2023-02-01 --out files");
    let printed = scene.output("replay files --input marks=marks.csv --print marks @");
    assert_eq!(column(&printed, "time"), ["2023-02-01T14:00:00.000"]);
}

#[test]
fn parquet_output_reads_back_as_the_same_ticks() {
    let scene = Scene::new("");
    scene.output("simulate --events 2000 --out files");
    scene.output("replay files --out out --format parquet --tables tick");
    assert!(
        scene.output("replay out/tick.parquet --print flow")
            == scene.output("replay files --print flow")
    );
}

#[test]
fn a_closed_pipe_ends_the_replay_quietly() {
    let scene = Scene::new("");
    scene.output("simulate --events 20000 --out files");
    let mut replay = scene
        .command("replay files --print tick")
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    replay.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = replay.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}
