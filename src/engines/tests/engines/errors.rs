//! A faulty configuration is refused with a message and a place.

use crate::rig::compile;

/// The message, and the text that it points at.
fn fault(settings: &str) -> (String, String) {
    let toml = format!("[[engine]]\nname = 'out'\ninput = 'trade'\n{settings}");
    let error = compile(&[], &toml).err().expect(settings);
    (error.message, toml[error.span.expect(settings)].to_owned())
}

#[test]
fn faults_in_expressions_point_at_their_place() {
    let cases = [
        ("price + prise", "unknown column `prise`", "prise"),
        ("1 + mavgg(price, 3)", "unknown function `mavgg`", "mavgg"),
        ("qty + sym", "expected a number, found symbol", "sym"),
        ("side = 'bye'", "not one of `buy`, `sell`", "'bye'"),
        ("mavg(price)", "`window` is missing", "mavg"),
        ("mavg(price, qty)", "constant whole number", "qty"),
        ("mavg(price, 0)", "from 1 to", "0"),
        ("tmsum(time, qty, 60)", "such as '60s'", "60"),
        ("sum(qty)", "try `cumsum`", "sum"),
        ("price total", "write `AS name`", "total"),
        ("ewmMean(price)", "exactly one of", "ewmMean"),
        ("'价格' = nope", "unknown column", "nope"),
        ("(price", "Expected: )", "\"(price\""),
        ("qty AS time", "already has a column", "\"qty AS time\""),
    ];
    for (expression, message, place) in cases {
        let found = fault(&format!("kind = 'reactive'\nselect = [\"{expression}\"]"));
        assert!(found.0.contains(message) && found.1 == place, "{expression}: {found:?}");
    }
}

#[test]
fn faults_in_settings_point_at_their_place() {
    let cases = [
        ("kind = 'bars'", "expected one of `time_series`", "'bars'"),
        ("kind = 'time_series'\nwindw = '1m'", "unknown key `windw`", "windw"),
        ("kind = 'time_series'\nwindow = 60\nselect = 'sum(qty)'", "with a unit", "60"),
        (
            "kind = 'time_series'\nwindow = '1m'\nstep = '7s'\nselect = 'sum(qty)'",
            "whole steps",
            "'1m'",
        ),
        ("kind = 'time_series'\nwindow = '1m'\nselect = 'price'", "use an aggregate", "price"),
        (
            "kind = 'time_series'\nwindow = '1m'\nselect = 'max(sum(qty))'",
            "has no window here",
            "sum",
        ),
        (
            "kind = 'time_series'\nwindow = '1m'\nfill = 0.5\nselect = 'sum(qty)'",
            "of type i64",
            "0.5",
        ),
        (
            "kind = 'reactive'\nby = ['sym', 'stock']\nselect = 'qty'",
            "unknown column `stock`",
            "stock",
        ),
        ("kind = 'reactive'\nwhere = 'qty'\nselect = 'qty'", "expected bool", "qty"),
        ("kind = 'reactive'\nhistory = 'out'\nselect = 'qty'", "in a circle", "'out'"),
        (
            "kind = 'reactive'\nhistory = 'trades'\nselect = 'qty'",
            "unknown table `trades`",
            "'trades'",
        ),
    ];
    for (settings, message, place) in cases {
        let found = fault(settings);
        assert!(found.0.contains(message) && found.1 == place, "{settings}: {found:?}");
    }
}

#[test]
fn runaway_expressions_are_refused_quickly() {
    let function = |n: usize| {
        format!(
            "[[function]]\nname = 'f{n}'\nargs = ['x']\nbody = 'f{m}(x + 1) + f{m}(x * 2)'\n",
            m = n + 1
        )
    };
    let doubling = (0..40).map(function).collect::<String>()
        + "[[function]]\nname = 'f40'\nargs = ['x']\nbody = 'x'";
    let cases = [
        (format!("{}qty{}", "(".repeat(1000), ")".repeat(1000)), ""),
        (format!("qty{}", " + 1".repeat(1500)), ""),
        (format!("qty{}", " + 1".repeat(100_000)), ""),
        ("f(qty)".to_owned(), "[[function]]\nname = 'f'\nargs = ['x']\nbody = 'mavg(f(x), 2)'"),
        ("f0(qty)".to_owned(), &doubling),
    ];
    for (expression, functions) in cases {
        let (message, _) =
            fault(&format!("kind = 'reactive'\nselect = '{expression}'\n{functions}"));
        assert!(
            ["deep", "tokens", "values"].iter().any(|word| message.contains(word)),
            "{message}"
        );
    }
}
