//! Files as people save them give the same ticks as clean ones.

use crate::*;

fn each_line(text: &str, change: impl Fn(&str) -> String) -> String {
    text.lines().map(|line| change(line) + "\n").collect()
}

/// Changes that leave any table the same.
pub fn variants(text: &str) -> Vec<(&'static str, Vec<u8>)> {
    let (header, rows) = text.split_once('\n').unwrap();
    let quote = |line: &str| format!("\"{}\"", line.replace(',', "\",\""));
    let reverse = |line: &str| line.rsplit(',').collect::<Vec<_>>().join(",");
    let (first, others) = rows.split_once('\n').unwrap();
    let texts = [
        ("BOM", format!("\u{feff}{text}")),
        ("CRLF", text.replace('\n', "\r\n")),
        ("CR", text.replace('\n', "\r")),
        ("no last line end", text.trim_end().to_owned()),
        ("upper case", format!("{}\n{rows}", header.to_uppercase())),
        ("spaces", text.replace(',', " , ")),
        ("title", format!("Report, \"final\n\nsep=,\n{text}")),
        ("empty rows", format!("{header}\n\n{first}\n , ,\n \n{others},,,\n\n")),
        ("trailing commas", each_line(text, |line| format!("{line},"))),
        (
            "trailing commas below",
            format!("{header}\n{}", each_line(rows, |line| format!("{line}, "))),
        ),
        ("semicolons", text.replace(',', ";")),
        ("tabs", text.replace(',', "\t")),
        ("quotes", each_line(text, quote)),
        (
            "quotes, spaces and CRLF",
            each_line(text, quote).replace(',', ", ").replace('\n', "\r\n"),
        ),
        ("reversed columns", each_line(text, reverse)),
        (
            "notes",
            format!(
                "note,{header},size\n{}",
                each_line(rows, |line| format!("\"a,\n\"\"b\"\"\n\",{line},5\""))
            ),
        ),
        ("joined files", format!("{header}\n{first}\n\u{feff}{header}\n{others}")),
    ];
    let bytes = text.as_bytes();
    let (start, end) = bytes.split_at(bytes.len() / 2);
    let packed = [
        ("UTF-16", format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()),
        ("gzip in two members", [gzip(start), gzip(end)].concat()),
        ("deflated zip", deflated_zip(bytes)),
        ("zstd", zstd::encode_all(bytes, 1).unwrap()),
        ("zip", zipped(&[("__MACOSX/._f.csv", b"\0"), ("day/f.csv", bytes)])),
    ];
    texts.into_iter().map(|(name, text)| (name, text.into_bytes())).chain(packed).collect()
}

#[test]
fn dialects_and_packing_across_many_blocks() {
    let ((ticks, symbols), folder) = (simulate(8, 7_000), Folder::new());
    vendor("DolphinDB").write(folder.path(), &ticks, &symbols);
    let text = std::fs::read_to_string(folder.path().join("merged.csv")).unwrap();
    let clean = read_bytes(&text).unwrap();
    for (name, bytes) in variants(&text) {
        assert_same(
            &read_bytes(bytes).unwrap_or_else(|error| panic!("{name}: {error}")),
            &clean,
            name,
        );
    }
}

#[test]
fn spellings_of_times_codes_and_numbers() {
    let time = "2020.01.02T09:30:01.250";
    for (usual, other) in [
        (time, "2020-01-02 09:30:01.25"),
        (time, "2020/1/2 9:30:01.250000"),
        (time, "2020.01.02D09:30:01.250000000"),
        (time, "2020年1月2日 9:30:01.25 AM"),
        (time, "20200102 09:30:01.250"),
        (time, "20200102-093001.250"),
        (time, "20200102093001250"),
        (time, "2020010209300125"),
        (time, "2020-01-02T01:30:01.250Z"),
        (time, "2020-01-02 10:30:01.25+09:00"),
        (time, "1577928601250"),
        (time, "1577928601250000000"),
        ("2020.01.02T13:00:00.000", "2020-01-02 1:00 PM"),
        ("000001,", "1,"),
        ("000001,", "1.0,"),
        ("000001,XSHE", "000001.SZ,"),
        ("000001,XSHE", "000001.xshe,"),
        ("000001,XSHE", "SZ000001,"),
        ("000001,XSHE", "'000001,sz"),
        ("000001,XSHE", "1,"),
        (",300,", ",3.0E+02,"),
        ("12.48", "1.248e1"),
        ("TradePrice", "Trade Price"),
        ("TradePrice", "trade_price"),
    ] {
        assert_eq!(read_bytes(PLAIN.replace(usual, other)), read_bytes(PLAIN), "{other}");
    }
}

#[test]
fn a_directory_or_an_archive_may_hold_other_things() {
    let others: [(&str, &[u8]); 5] = [
        ("README.md", b"time, price, and so on"),
        ("names.csv", b"code,name\n600000,bank\n"),
        ("book.csv", b"time,BidPrice1,BidPrice2,BidPrice3,BidPrice4,BidPrice5\n"),
        ("load.py", b"print(time, price)"),
        ("trades.csv", PLAIN.as_bytes()),
    ];
    let folder = Folder::new();
    others.iter().for_each(|(name, bytes)| drop(folder.save(name, bytes)));
    assert_eq!(read(folder.path()), read_bytes(PLAIN));
    assert_eq!(read_bytes(zipped(&others)), read_bytes(PLAIN));
}

#[test]
fn a_header_alone_is_an_empty_day() {
    assert_eq!(read_bytes(PLAIN.lines().next().unwrap()), Ok(Vec::new()));
}
