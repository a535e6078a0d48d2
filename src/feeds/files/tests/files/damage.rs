//! Randomly damaged files give valid ticks or an error that names them, and never a panic.

use crate::*;
use tickweir_files::{ParquetWriter, TableFile};
use tickweir_schema::{Row, Zone};
use zerocopy::IntoBytes;

pub fn mutate(bytes: &[u8], random: &mut fastrand::Rng) -> Vec<u8> {
    let pieces = [
        "\"",
        ",",
        "\n",
        "\r",
        "\0",
        "-",
        ".",
        ":",
        "e9",
        "/",
        "[",
        "9999999999999999999",
        "922337203685477",
        "年",
        " ",
        "+",
    ];
    let mut bytes = bytes.to_vec();
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=bytes.len());
        let end = bytes.len().min(at + random.usize(..12));
        match random.u8(..8) {
            0 => bytes.truncate(at),
            1 | 2 => drop(bytes.drain(at..end)),
            3 | 4 => bytes.iter_mut().skip(at).take(1).for_each(|byte| *byte = random.u8(..)),
            _ => drop(bytes.splice(at..at, random.choice(pieces).unwrap().bytes())),
        }
    }
    bytes
}

#[test]
fn market_files() {
    let ((mut ticks, symbols), folder) = (simulate(9, 600), Folder::new());
    let mut random = fastrand::Rng::with_seed(9);
    ticks.retain(|tick| tick.sym.0 <= 2 && random.u8(..8) == 0);
    vendors::ALL
        .iter()
        .for_each(|vendor| vendor.write(&folder.path().join(vendor.name), &ticks, &symbols));
    let path = folder.path().join("tick.parquet");
    let mut parquet = ParquetWriter::create(path, &Tick::schema(), Zone::default()).unwrap();
    ticks.iter().for_each(|tick| parquet.write(tick.as_bytes(), &symbols).unwrap());
    parquet.finish().unwrap();
    folder.save("t.csv.gz", gzip(PLAIN.as_bytes()));
    folder.save("t.zip", zipped(&[("t.csv", PLAIN.as_bytes())]));

    let (mut accepted, mut refused) = (0, 0);
    for path in files_in(folder.path()) {
        let original = std::fs::read(&path).unwrap();
        for _ in 0..60 {
            std::fs::write(&path, mutate(&original, &mut random)).unwrap();
            match read(&path) {
                Ok(ticks) => {
                    accepted += 1;
                    for (_, tick) in ticks {
                        assert_eq!(Tick { sym: SymbolId(1), ..tick }.normalize(), Ok(()));
                    }
                }
                Err(message) => {
                    refused += 1;
                    assert!(message.starts_with(path.to_str().unwrap()), "{message}");
                }
            }
        }
    }
    assert!(accepted > 20 && refused > 500, "{accepted} and {refused}");
}

#[test]
fn tables() {
    let (folder, mut random) = (Folder::new(), fastrand::Rng::with_seed(10));
    let (schema, rows, symbols) = crate::tables::random_table(10, 4);
    for path in crate::tables::write_both(&folder, &schema, &rows, &symbols, &Zone::default()) {
        let original = std::fs::read(&path).unwrap();
        for _ in 0..1_000 {
            std::fs::write(&path, mutate(&original, &mut random)).unwrap();
            let Ok(mut table) = TableFile::open(&path, &schema, &Options::default()) else {
                continue;
            };
            while let Ok(Some(row)) = table.next_row(&mut Symbols::default()) {
                assert!(
                    schema
                        .columns
                        .iter()
                        .all(|column| column.kind.is_well_formed(&row[column.range()]))
                );
            }
        }
    }
}
