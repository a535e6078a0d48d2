//! DolphinDB's published examples, set up in `published.toml`.

use crate::rig::Rig;
use std::path::Path;
use toml::{Table, Value};

struct Csv {
    header: Vec<String>,
    rows: Vec<Vec<String>>,
}

impl Csv {
    fn read(path: &Path, setup: &Table) -> Option<Self> {
        let mut text = std::fs::read_to_string(path).ok()?.replace("\"\"", "");
        if let [wrong, right] = &texts(setup, "misprint")[..] {
            text = text.replace(wrong, right);
        }
        let (header, body) = text.split_once('\n')?;
        let mut body = body.to_owned();
        if setup.contains_key("letters_as_numbers") {
            ('a'..='z')
                .for_each(|letter| body = body.replace(letter, &u32::from(letter).to_string()));
        }
        let cells = |line: &str| line.trim().split(',').map(str::to_owned).collect();
        Some(Self { header: cells(header), rows: body.lines().map(cells).collect() })
    }

    fn declaration(&self) -> String {
        let column = |(index, name)| {
            let cells = || {
                self.rows
                    .iter()
                    .map(|row: &Vec<String>| &row[index])
                    .filter(|cell: &&String| !cell.is_empty())
            };
            let kind = match () {
                _ if cells().all(|cell| cell.parse::<i64>().is_ok()) => "i64",
                _ if cells().all(|cell| cell.parse::<f64>().is_ok()) => "f64",
                _ if cells().all(|cell| cell.contains(':')) => "timestamp",
                _ => "symbol",
            };
            format!("{name} {kind}")
        };
        self.header.iter().enumerate().map(column).collect::<Vec<_>>().join(", ")
    }
}

fn texts<'a>(setup: &'a Table, key: &str) -> Vec<&'a str> {
    setup
        .get(key)
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect()
}

/// A case's functions and engines, after those of the case that it builds on.
fn config(setups: &Table, case: &str, name: &str) -> Table {
    let setup = setups[case].as_table().unwrap();
    let earlier = setup.get("after").and_then(Value::as_str);
    let mut config = earlier.map_or_else(Table::new, |earlier| config(setups, earlier, earlier));
    config
        .extend(setup.get("function").map(|functions| ("function".to_owned(), functions.clone())));
    for engine in setup["engine"].as_array().unwrap() {
        let mut engine = engine.as_table().unwrap().clone();
        let inputs: &[_] = if engine["kind"].as_str().unwrap().ends_with("join") {
            &["left", "right"]
        } else {
            &["input"]
        };
        inputs
            .iter()
            .for_each(|&key| _ = engine.entry(key).or_insert(earlier.unwrap_or(key).into()));
        engine.entry("name").or_insert(name.into());
        config
            .entry("engine")
            .or_insert(Value::Array(Vec::new()))
            .as_array_mut()
            .unwrap()
            .push(engine.into());
    }
    config
}

/// To the precision that was printed.
fn agrees(printed: &str, actual: &str) -> bool {
    let (Ok(wanted), Ok(found)) = (printed.parse::<f64>(), actual.parse::<f64>()) else {
        return printed.replace(".000", "") == actual;
    };
    let slack = printed
        .split_once('.')
        .map_or(0.0, |(_, decimals)| 0.5 / 10_f64.powi(decimals.len() as i32));
    (wanted - found).abs() <= slack + 1e-9
}

fn check(folder: &Path, setups: &Table, case: &str) -> Result<(), String> {
    let setup = setups[case].as_table().unwrap();
    let read =
        |name: &'static str| Some((name, Csv::read(&folder.join(format!("{name}.csv")), setup)?));
    let inputs: Vec<_> = ["input", "left", "right"].into_iter().filter_map(read).collect();
    let declarations: Vec<_> = inputs.iter().map(|(_, csv)| csv.declaration()).collect();
    let declared: Vec<_> =
        inputs.iter().zip(&declarations).map(|(input, text)| (input.0, &**text)).collect();
    let mut rig = Rig::new(&declared, &config(setups, case, "out").to_string());
    let mut arrivals: Vec<_> =
        inputs.iter().flat_map(|(name, csv)| csv.rows.iter().map(move |row| (name, row))).collect();
    if inputs.len() > 1 {
        arrivals.sort_by_key(|(_, row)| row[0].parse::<u32>().unwrap());
    }
    // The comma keeps a row of one null from being a blank.
    arrivals.iter().for_each(|(table, row)| _ = rig.push(table, &format!("{},", row.join(","))));
    texts(setup, "timers").into_iter().for_each(|wall| _ = rig.timer(wall));

    let (id, Csv { header, rows: mut expected }) = (rig.id("out"), read("expected").unwrap().1);
    let position = |name: &String| {
        rig.tables[id.index()].columns.iter().position(|column| column.name == *name)
    };
    let project = |(number, _, cells): &(u64, _, Vec<String>)| -> Vec<String> {
        header
            .iter()
            .map(|name| position(name).map_or(number.to_string(), |at| cells[at].clone()))
            .collect()
    };
    let mut actual: Vec<_> = rig.rows.iter().filter(|row| row.1 == id).map(project).collect();
    expected.extend(
        texts(setup, "also").iter().map(|line| line.split(',').map(str::to_owned).collect()),
    );
    let key = |row: &Vec<String>, name| {
        row[header.iter().position(|known| known == name).unwrap()].clone()
    };
    match setup.get("compare").and_then(Value::as_str) {
        Some("by_key") => [&mut expected, &mut actual]
            .into_iter()
            .for_each(|rows| rows.sort_by_key(|row| key(row, "sym"))),
        Some(_) => [&mut expected, &mut actual].into_iter().for_each(|rows| {
            rows.reverse();
            rows.sort_by_key(|row| (key(row, "sym"), key(row, "time")));
            rows.dedup_by_key(|row| (key(row, "sym"), key(row, "time")));
        }),
        None => {}
    }
    let rows_agree = |(wanted, found): (&Vec<String>, &Vec<String>)| {
        wanted.iter().zip(found).all(|(a, b)| agrees(a, b))
    };
    match expected.len() == actual.len() && expected.iter().zip(&actual).all(rows_agree) {
        true => Ok(()),
        false => Err(format!("{case}\n  expected {expected:?}\n  found    {actual:?}")),
    }
}

#[test]
fn every_published_example_is_reproduced() {
    let Some(root) = tickweir_testkit::shared("cases/engines") else { return };
    let setups: Table = include_str!("published.toml").parse().unwrap();
    let mut failures = Vec::new();
    for folder in
        root.read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
    {
        let case = folder.file_name().unwrap().to_str().unwrap();
        // Order reconstruction is a built-in stage, and is tested with the market's.
        if !case.starts_with("reconstitute") {
            failures.extend(check(&folder, &setups, case).err());
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
