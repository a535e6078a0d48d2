//! What compiling must not change, and what it must not leave behind.

use crate::rig::{Rig, compile};
use tickweir_schema::Symbols;

const INTS: [&str; 9] = [
    "",
    "0",
    "1",
    "-1",
    "7",
    "-4294967296",
    "3037000500",
    "9223372036854775807",
    "-9223372036854775807",
];
const FLOATS: [&str; 7] = ["", "0.0", "1.0", "-2.5", "1e-300", "1e308", "-1e308"];

type Int = Option<i64>;

fn shown(value: Option<impl ToString>) -> String {
    value.map_or(String::new(), |value| value.to_string())
}

/// The cells that `select` gives for each pair of values, read from columns.
fn table(kind: &str, values: &[&str], select: &[&str]) -> Vec<Vec<String>> {
    let items = select.iter().enumerate().map(|(index, item)| format!("'{item} AS v{index}'"));
    let settings = format!("kind = 'reactive'\nselect = [{}]", items.collect::<Vec<_>>().join(","));
    let rows = values.iter().flat_map(|a| values.iter().map(move |b| format!("{a},{b} ")));
    Rig::single(&format!("a {kind}, b {kind}"), &settings)
        .push("t", &rows.collect::<String>())
        .cells("out")
}

#[test]
fn whole_numbers_at_their_limits_match_checked_arithmetic() {
    let select = [
        "a + b",
        "a - b",
        "a * b",
        "div(a, b)",
        "a / b",
        "a < b",
        "a >= b",
        "a <> b",
        "least(a, b)",
        "greatest(a, b)",
        "abs(a)",
        "sign(a)",
        "a > 0 AND b > 0",
        "a > 0 OR b > 0",
    ];
    let values = INTS.map(|text| text.parse::<i64>().ok());
    let pairs = values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b)));
    for ((a, b), cells) in pairs.zip(table("i64", &INTS, &select)) {
        let (both, either) = (a.zip(b), || a.into_iter().chain(b));
        let checked = |f: fn(i64, i64) -> Int| {
            shown(both.and_then(|(a, b)| f(a, b)).filter(|&n| n != i64::MIN))
        };
        let logic = |decisive: bool| match either().any(|n| (n > 0) == decisive) {
            true => Some(decisive),
            false => both.map(|_| !decisive),
        };
        let wanted = [
            checked(i64::checked_add),
            checked(i64::checked_sub),
            checked(i64::checked_mul),
            checked(i64::checked_div),
            shown(both.map(|(a, b)| a as f64 / b as f64).filter(|x| x.is_finite())),
            shown(both.map(|(a, b)| a < b)),
            shown(both.map(|(a, b)| a >= b)),
            shown(both.map(|(a, b)| a != b)),
            shown(either().min()),
            shown(either().max()),
            shown(a.map(i64::abs)),
            shown(a.map(i64::signum)),
            shown(logic(false)),
            shown(logic(true)),
        ];
        assert_eq!(cells, wanted, "{a:?} and {b:?}");
    }
}

#[test]
fn constants_give_what_columns_give() {
    let select = [
        "a + b",
        "a - b",
        "a * b",
        "a / b",
        "a < b",
        "a <= b",
        "a = b",
        "a <> b",
        "least(a, b)",
        "greatest(a, b)",
        "coalesce(a, b)",
        "abs(a)",
        "-a",
        "sign(a)",
        "sqrt(a)",
        "a IS DISTINCT FROM b",
    ];
    for (kind, values) in [("i64", &INTS[..]), ("f64", &FLOATS[..])] {
        let literal =
            |text: &str| format!("CAST({} AS {kind})", if text.is_empty() { "NULL" } else { text });
        let mut from_columns = table(kind, values, &select).into_iter();
        for a in values {
            let with = |b: &&str| {
                let bind = |word: &str| match word {
                    "a" => literal(a),
                    "b" => literal(b),
                    _ => word.to_owned(),
                };
                select.map(|item| {
                    item.replace('(', "( ")
                        .replace(')', " )")
                        .replace(',', " ,")
                        .replace("-a", "- a")
                        .split(' ')
                        .map(bind)
                        .collect::<Vec<_>>()
                        .join(" ")
                })
            };
            let constants: Vec<_> = values.iter().flat_map(with).collect();
            let constants: Vec<_> = constants.iter().map(String::as_str).collect();
            let wanted: Vec<_> = from_columns.by_ref().take(values.len()).flatten().collect();
            assert_eq!(table(kind, &["0"], &constants)[0], wanted, "{a} as {kind}");
        }
    }
}

#[test]
fn a_very_long_program_gives_every_result() {
    let select: Vec<_> = (1..=400).map(|n| format!("cumsum(a * {n}) + msum(b, 2) / {n}")).collect();
    let output = table("i64", &["2", "4"], &select.iter().map(String::as_str).collect::<Vec<_>>());
    let wanted: Vec<_> =
        (1..=400).map(|n| (f64::from(12 * n) + 6.0 / f64::from(n)).to_string()).collect();
    assert_eq!(output[3], wanted);
}

#[test]
fn many_keys_come_and_go_without_losing_their_state() {
    let settings = "kind = 'reactive'\nby = ['id', 'note']\nselect = 'cumsum(x) AS total'\npurge = 'total > 9'";
    let (mut rig, random) =
        (Rig::single("id i64, note text(8), x i64", settings), &mut fastrand::Rng::with_seed(1));
    let mut totals = std::collections::HashMap::new();
    for _ in 0..20_000 {
        let (id, x) = (random.i64(0..4_000), random.i64(1..6));
        let total = totals.remove(&id).unwrap_or(0) + x;
        totals.extend((total <= 9).then_some((id, total)));
        let key = format!("{},n{id}", (id % 50) << 40);
        assert_eq!(rig.push("t", &format!("{key},{x}")).take("out"), format!("{key},{total}"));
    }
}

#[test]
fn thousands_of_waiting_windows_close_in_order() {
    let mut rig = Rig::single(
        "time i64, id i64",
        "kind = 'session_window'\nby = 'id'\ngap = 3000\nselect = 'count(*)'",
    );
    let rows =
        |suffix| (0..9_000).map(|n| format!("{n},{n}{suffix}")).collect::<Vec<_>>().join(" ");
    assert_eq!(rig.push("t", &rows("")).flush().take("out"), rows(",1"));
}

#[test]
fn a_day_with_other_symbol_ids_gets_code_of_its_own_and_frees_it() {
    let toml =
        "[[engine]]\nname = 'out'\nkind = 'reactive'\ninput = 't'\nselect = \"sym = 'B' AS b\"";
    let (plan, tables) = compile(&[("t", "sym symbol")], toml).unwrap();
    let mut rig = Rig::of(&plan, tables);
    rig.symbols = Symbols::default();
    ["A", "B"].into_iter().for_each(|name| _ = rig.encode("t", name));
    let code_mappings = || {
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        maps.lines().filter(|line| line.contains("r-xp") && !line.contains('/')).count()
    };
    let before = code_mappings();
    (0..150).for_each(|_| rig.engines = plan.start(&rig.symbols));
    // Other tests hold a few at any time.
    assert!(code_mappings() < before + 100);
    assert_eq!(rig.push("t", "A B").take("out"), "false true");
}
