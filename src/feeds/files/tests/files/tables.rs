//! Users' tables, and the writers.

use crate::*;
use arrow_array::cast::AsArray;
use jiff::civil::date;
use tickweir_files::{CellFile, CsvWriter, ParquetWriter, TableFile, arrow};
use tickweir_schema::*;
use zerocopy::IntoBytes;

const TEXTS: [&str; 12] =
    ["A", "a b", " x ", "=1+1", "'=x", "'quoted'", "-5", "茅台", "a,b;c", "\"", "1\r\n2", "null"];

fn random_cell(
    kind: &ColumnType,
    cell: &mut [u8],
    random: &mut fastrand::Rng,
    symbols: &mut Symbols,
) {
    let wide = random.i64(-i64::MAX..) >> random.u32(..64);
    let text = random.choice(TEXTS).unwrap();
    let mut items = Vec::new();
    let value = match kind {
        _ if random.u8(..5) == 0 => Value::Null,
        ColumnType::Bool => Value::Bool(random.bool()),
        ColumnType::I32 => Value::Int(wide >> 33),
        ColumnType::I64 => Value::Int(wide),
        ColumnType::F64 if random.u8(..9) == 0 => Value::Float(f64::NEG_INFINITY),
        ColumnType::F64 => Value::Float(wide as f64 * 1.1_f64.powi(random.i32(-300..300))),
        ColumnType::Money => Value::Money(Money(wide)),
        // From 1992, since when Shanghai's clocks have not been changed.
        ColumnType::Timestamp => {
            let unit = 1000_i64.pow(random.u32(..4));
            Value::Timestamp(Timestamp(
                random.i64(7 * 10_i64.pow(17)..Tick::MAX_TIME.0) / unit * unit,
            ))
        }
        ColumnType::Symbol => Value::Symbol(symbols.intern(&Name::new(text).unwrap()).unwrap()),
        ColumnType::Enum(labels) => Value::Text(random.choice(labels).unwrap()),
        ColumnType::Text(_) => Value::Text(text),
        ColumnType::List(element, capacity) => {
            items.resize(element.size() * random.usize(..=*capacity), 0);
            items
                .chunks_mut(element.size())
                .for_each(|item| random_cell(element, item, random, symbols));
            Value::List(List { element, bytes: &items })
        }
    };
    kind.set(cell, value).unwrap();
}

/// Rows of every type, the first of them all null.
pub fn random_table(seed: u64, count: usize) -> (Schema, Vec<Vec<u8>>, Symbols) {
    let columns = [
        "t timestamp",
        "sym symbol",
        "b bool",
        "i i32",
        "I i64",
        "=x f64",
        "m money",
        "e enum(up,UP,-)",
        "note text(12)",
        "fs list(f64,3)",
        "bs list(bool,2)",
        "ts list(timestamp,2)",
        "ms list(money,1)",
    ];
    let schema = Schema::declare("all", &columns).unwrap();
    let (mut random, mut symbols) = (fastrand::Rng::with_seed(seed), Symbols::default());
    let mut rows = vec![schema.null_row(); count];
    for row in &mut rows[1..] {
        for column in &schema.columns {
            random_cell(&column.kind, &mut row[column.range()], &mut random, &mut symbols);
        }
    }
    (schema, rows, symbols)
}

pub fn write_both(
    folder: &Folder,
    schema: &Schema,
    rows: &[Vec<u8>],
    symbols: &Symbols,
    zone: &Zone,
) -> [PathBuf; 2] {
    let path = folder.path().join("t.parquet");
    let mut parquet = ParquetWriter::create(&path, schema, zone.clone()).unwrap();
    rows.iter().for_each(|row| parquet.write(row, symbols).unwrap());
    parquet.finish().unwrap();
    [folder.save("t.csv", print(schema, rows, symbols, zone)), path]
}

fn print(schema: &Schema, rows: &[Vec<u8>], symbols: &Symbols, zone: &Zone) -> String {
    let mut text = Vec::new();
    let mut csv = CsvWriter::new(&mut text, schema, zone.clone()).unwrap();
    rows.iter().for_each(|row| csv.write(row, symbols).unwrap());
    csv.finish().unwrap();
    String::from_utf8(text).unwrap()
}

fn load(
    path: &Path,
    schema: &Schema,
    options: &Options,
    symbols: &mut Symbols,
) -> Result<Vec<Vec<u8>>, String> {
    let mut table = TableFile::open(path, schema, options).map_err(|error| error.to_string())?;
    let next = || table.next_row(symbols).map(|row| row.map(<[u8]>::to_vec)).transpose();
    std::iter::from_fn(next).collect::<Result<_, _>>().map_err(|error| error.to_string())
}

/// Loads `bytes`, and prints the rows again.
fn reprint(columns: &[&str], bytes: impl AsRef<[u8]>, options: Options) -> Result<String, String> {
    let (folder, schema, mut symbols) =
        (Folder::new(), Schema::declare("t", columns).unwrap(), Symbols::default());
    let rows = load(&folder.save("t.csv", bytes), &schema, &options, &mut symbols)?;
    Ok(print(&schema, &rows, &symbols, &Zone::named("Asia/Shanghai").unwrap()))
}

#[test]
fn what_is_written_reads_back_equal() {
    let (folder, (schema, rows, mut symbols)) = (Folder::new(), random_table(1, 9_000));
    for path in write_both(&folder, &schema, &rows, &symbols, &Zone::default()) {
        let options = Options::default();
        let got = load(&path, &schema, &options, &mut symbols).unwrap();
        for (got, want) in got.iter().zip(&rows) {
            let show =
                |row: &Vec<u8>| print(&schema, std::slice::from_ref(row), &symbols, &options.zone);
            assert!(got == want, "{}:\n{}{}", path.display(), show(got), show(want));
        }
        assert_eq!(got.len(), rows.len());
        assert_eq!(options.progress.load(Ordering::Relaxed), path.metadata().unwrap().len());
    }
}

#[test]
fn printed_cells_and_guarded_formulas() {
    let columns = ["time timestamp", "@sym symbol", "p money", "x f64", "ok bool", "l list(i32,3)"];
    let text = "time,@SYM,p,x,OK,l\n2023.02.01T09:30:00.02,=cmd|x,-1.5,1e-1,Y,\"[1, ,3]\"\n,\"a\"\"b\",0.00006,3,,[]\n";
    let want = "time,\"'@sym\",p,x,ok,l\n2023-02-01T09:30:00.020,\"'=cmd|x\",-1.50,0.1,true,[1;;3]\n,\"a\"\"b\",0.0001,3.0,,[]\n";
    assert_eq!(reprint(&columns, text, Options::default()).unwrap(), want);
}

#[test]
fn tables_as_people_save_them() {
    let columns = ["time timestamp", "sym symbol", "qty i64"];
    let text = "time,sym,qty\n2018-10-08T01:01:01.785,007,10\n2018-10-08T01:01:02.000,b.sz,\n";
    for (name, bytes) in saved::variants(text) {
        assert_eq!(reprint(&columns, &bytes, Options::default()).as_deref(), Ok(text), "{name}");
    }
    let folder = Folder::new();
    let path =
        folder.save("t.csv", format!("Quotes; exported today\n\n{}", text.replace(',', ";")));
    assert_eq!(TableFile::header(path).unwrap(), ["time", "sym", "qty"]);
    assert_eq!(
        reprint(&["x f64"], "x\n1\n\"\"\n\n2\n", Options::default()).unwrap(),
        "x\n1.0\n\"\"\n2.0\n"
    );
}

#[test]
fn dates_alone_times_alone_and_changing_clocks() {
    let time = |cell: &str, options| {
        reprint(&["t timestamp"], format!("t\n{cell}\n"), options).unwrap()[2..25].to_owned()
    };
    assert_eq!(time("2018.10.08", Options::default()), "2018-10-08T00:00:00.000");
    assert_eq!(time("20181008", Options::default()), "2018-10-08T00:00:00.000");
    assert_eq!(time("25/12/2018 9:30", Options::default()), "2018-12-25T09:30:00.000");
    assert_eq!(time("01:00:02.700", Options::default()), "1970-01-01T01:00:02.700");
    let dated = Options { date: Some(date(2023, 2, 1)), ..Options::default() };
    assert_eq!(time("10:00:02", dated), "2023-02-01T10:00:02.000");
    let london = Options { zone: Zone::named("Europe/London").unwrap(), ..Options::default() };
    let got =
        reprint(&["t timestamp"], "t\n2023-03-26T00:30:00.000\n2023-03-26T02:30:00.000\n", london);
    assert_eq!(got.unwrap(), "t\n2023-03-26T08:30:00.000\n2023-03-26T09:30:00.000\n");
}

#[test]
fn misfits_name_their_place() {
    for (column, cell, message) in [
        ("x i32", "3000000000", "line 2, column 2 (x): `3000000000` does not fit type i32"),
        ("x text(2)", "abc", "line 2, column 2 (x): `abc` does not fit type text(2)"),
        ("x list(i64,1)", "[1;2]", "line 2, column 2 (x): `[1;2]` does not fit type list(i64,1)"),
        ("x enum(a,b)", "c", "line 2, column 2 (x): `c` is not one of a, b"),
        ("x bool", "2", "line 2, column 2 (x): `2` is not true or false"),
        ("y f64", "1", "line 1: table `t` needs `y`, but the header is `n, x`"),
    ] {
        let got = reprint(&[column], format!("n,x\n1,{cell}\n"), Options::default()).unwrap_err();
        assert!(got.ends_with(message), "{got}");
    }
}

#[test]
fn parquet_appears_only_when_finished_and_keeps_each_days_names() {
    let (folder, schema) = (Folder::new(), Schema::declare("t", &["sym symbol"]).unwrap());
    let path = folder.path().join("t.parquet");
    drop(ParquetWriter::create(&path, &schema, Zone::default()).unwrap());
    assert!(files_in(folder.path()).is_empty());
    let mut writer = ParquetWriter::create(&path, &schema, Zone::default()).unwrap();
    for name in ["monday", "tuesday"] {
        let mut symbols = Symbols::default();
        let id = symbols.intern(&Name::new(name).unwrap()).unwrap();
        writer.write(u64::from(id.0).as_bytes(), &symbols).unwrap();
    }
    writer.flush().unwrap();
    assert!(!path.exists());
    writer.finish().unwrap();
    let got = reprint(&["sym symbol"], std::fs::read(path).unwrap(), Options::default());
    assert_eq!(got.unwrap(), "sym\nmonday\ntuesday\n");
}

#[test]
fn arrow_has_exact_decimals_and_zoned_times() {
    let (ticks, symbols) = simulate(11, 500);
    let batch = arrow::record_batch(&Tick::schema(), &Zone::default(), ticks.as_bytes(), &symbols);
    let prices = batch["price"].as_primitive::<arrow_array::types::Decimal128Type>();
    assert!(
        prices
            .iter()
            .eq(ticks.iter().map(|tick| (!tick.price.is_null()).then_some(tick.price.0.into())))
    );
    assert_eq!(prices.scale(), 4);
    assert!(batch["time"].data_type().to_string().contains("Asia/Shanghai"));
    assert_eq!(batch["sym"].as_string::<i32>().value(7), symbols.name(ticks[7].sym).as_str());
}

#[test]
fn cells_of_unknown_columns() {
    let folder = Folder::new();
    let path = folder
        .save("20230201.csv", encoding_rs::GBK.encode("标题\n名称,时间,数量\n茅台,9:30,x\n").0);
    let mut file = CellFile::open(path, &Options::default(), |names| names.len() == 3).unwrap();
    assert_eq!(file.names(), ["名称", "时间", "数量"]);
    assert_eq!(file.advance(), Ok(true));
    assert_eq!(file.text(0), "茅台");
    assert_eq!(Zone::default().format(file.time(1, None).unwrap()), "2023-02-01T09:30:00.000");
    assert!(
        file.int(2)
            .unwrap_err()
            .to_string()
            .ends_with("line 3, column 3 (数量): `x` is not a number")
    );
    assert_eq!(file.advance(), Ok(false));
}
