//! Bad input names its place and its cause.

use crate::*;

#[test]
fn bad_cells_and_rows() {
    for (good, bad, message) in [
        ("12.5,", "abc,", "line 4, column 4 (TradePrice): `abc` is not a number"),
        ("12.5,", ",", "line 4, column 4 (TradePrice): the cell is empty"),
        (
            "12.5,",
            "-1,",
            "line 4, column 4 (TradePrice): `-1` is impossible: price must be above 0",
        ),
        ("12.5,", "1e99,", "line 4, column 4 (TradePrice): `1e99` is too large"),
        ("12.5,", "\"12,5\",", "line 4, column 4 (TradePrice): `12,5` has a decimal comma"),
        ("12.5,", "12,5,", "line 4, column 9: the row has 9 cells instead of 8"),
        ("12.5,", "\"12.5,", "line 4, column 4 (TradePrice): a quote is never closed"),
        (",300,", ",0.5,", "line 3, column 5 (TradeQty): `0.5` is not a whole number"),
        (",17,19", ",17", "line 3, column 8 (SellNum): the row ends after 7 of 8 cells"),
        (",17,", ",-17,", "line 3, column 7 (BuyNum): `-17` is impossible"),
        (",161700,161903\n", "", "line 4, column 6 (TradeAmount): the file is cut off mid-row"),
        (
            "161903\n",
            "",
            "line 4, column 8 (SellNum): the cell is empty, but needs a value; the file ends in this row, and may be cut off",
        ),
        ("XSHE", "XNYS", "line 3, column 2 (Market): `XNYS` is not one of the codes XSHG"),
        ("000001,", "bank,", "line 3, column 1 (SecurityID): `bank` is not a security code"),
        ("000001,XSHE", "430047,", "line 3, column 1 (SecurityID): `430047` could be on either"),
        (
            "T13:00",
            "T25:00",
            "line 4, column 3 (TradeTime): `2020.01.02T25:00:00.000` is not a date",
        ),
        (
            "2020.01.02T13",
            "01/02/2020 13",
            "line 4, column 3 (TradeTime): `01/02/2020 13:00:00.000` does not show which is the day",
        ),
        (
            "2020.01.02T13:00:00.000",
            "00:01.3",
            "line 4, column 3 (TradeTime): `00:01.3` is not a date",
        ),
        (
            "2020.01.02T13:00:00.000",
            "2.02001E+16",
            "line 4, column 3 (TradeTime): `2.02001E+16` has lost digits",
        ),
        (
            "2020.01.02T13:00:00.000",
            "2020-01-02",
            "line 4, column 3 (TradeTime): `2020-01-02` has no time of day",
        ),
        ("TradeAmount", "tradeqty", "line 1: columns 5 and 6 are both named `TradeQty`"),
        (
            "BuyNum",
            "Buyer",
            "line 1: unknown header `SecurityID, Market, TradeTime, TradePrice, TradeQty, TradeAmount, Buyer, SellNum`. The layout `plain trades` would also need BuyNum",
        ),
    ] {
        let got = read_bytes(PLAIN.replace(good, bad)).unwrap_err();
        assert!(got.starts_with(&format!("f.csv, {message}")), "{got}");
    }
}

#[test]
fn lines_are_counted_through_every_dialect_and_block() {
    let rows = PLAIN.split_once('\n').unwrap().1.repeat(2_000);
    let text = format!("{PLAIN}{rows}600000,XSHG,2020.01.02T14:00:00.000,oops,1,1,1,2\n{rows}");
    for (name, bytes) in saved::variants(&text) {
        let saved = str::from_utf8(&bytes).ok().filter(|_| name != "zip").unwrap_or(&text);
        let mut before = saved[..saved.find("oops").unwrap()].replace("\r\n", "\n");
        if name == "notes" {
            before.truncate(before.rfind("\"a,").unwrap());
        }
        let line = 1 + before.matches(['\n', '\r']).count();
        let got = read_bytes(&bytes).unwrap_err();
        assert!(got.contains(&format!("line {line}, ")) && got.contains("`oops`"), "{name}: {got}");
    }
}

#[test]
fn a_stocks_total_amount_cannot_overflow() {
    let huge = "600000,XSHG,2020.01.02T14:00:00.000,10000000,50000000,0,1,2\n";
    let next_day = huge.replace("02T", "03T");
    assert!(read_bytes(format!("{PLAIN}{huge}{next_day}")).is_ok());
    let message = "f.csv, line 6, column 5 (TradeQty): this trade overflows the day's total amount of 600000.SH";
    assert_eq!(read_bytes(format!("{PLAIN}{huge}{huge}")).unwrap_err(), message);
}

#[test]
fn a_missing_number_among_numbered_rows_is_not_guessed() {
    let header =
        "SecurityID,Date,Time,SourceType,Type,Price,Qty,BSFlag,BuyNo,SellNo,ApplSeqNum,ChannelNo";
    let row = "600000,20230201,09:30:00.000,0,2,100000,100,1,5,5";
    for (end, place) in [(",1", "line 3, column 11"), ("2,", "line 3, column 12")] {
        let got = read_bytes(format!("{header}\n{row},1,1\n{row},{end}\n")).unwrap_err();
        assert!(got.contains(place) && got.contains("cannot be put in order"), "{got}");
    }
    let got = read_bytes(format!("{header}\n{},1,1\n", row.replace("100000", "10.5"))).unwrap_err();
    assert!(got.contains("`10.5` has decimals"), "{got}");
}

#[test]
fn files_that_cannot_be_read() {
    let packed = gzip(PLAIN.as_bytes());
    let mut flipped = zipped(&[("f.csv", PLAIN.as_bytes())]);
    let at = flipped.windows(5).position(|bytes| bytes == b"12.48").unwrap();
    flipped[at] = b'9';
    let endless = format!("{PLAIN}\"{}", "x\n".repeat(3 << 20));
    for (bytes, cause) in [
        (&b""[..], "the file is empty"),
        (&packed[..packed.len() - 12], "cut off"),
        (&flipped, "checksum"),
        (&flipped[..100], "cut off"),
        (b"7z\xbc\xaf\x27\x1c", "unpack it"),
        (b"PAR1 and no more", "Parquet file is cut off"),
        (endless.as_bytes(), "line 5: the row is over 4 MiB"),
    ] {
        let got = read_bytes(bytes).unwrap_err();
        assert!(got.starts_with("f.csv") && got.contains(cause), "{got}");
    }
    assert!(read("absent.csv").unwrap_err().starts_with("absent.csv: No such file"));
    assert!(
        read(Folder::new().path()).unwrap_err().ends_with("no file here holds orders or trades")
    );
}

#[test]
fn a_directory_never_loses_or_doubles_ticks_quietly() {
    for (name, bytes, cause) in [
        ("more.csv", b"when_time,px,size\n1,2,3\n".to_vec(), "unknown header"),
        ("more.txt", b"600000\t93000000\t12.5\t100\t1\t2\n".to_vec(), "unknown header"),
        ("more.7z", b"7z\xbc\xaf\x27\x1c".to_vec(), "unpack it"),
        ("trades.csv.gz", gzip(PLAIN.as_bytes()), "starts with the same tick"),
    ] {
        let folder = Folder::new();
        folder.save("trades.csv", PLAIN);
        folder.save(name, bytes);
        let got = read(folder.path()).unwrap_err();
        assert!(got.contains(name) && got.contains(cause), "{got}");
    }
}

#[test]
fn a_sort_with_nowhere_to_go_says_so() {
    let folder = Folder::new();
    let options =
        Options { sort_memory: 0, sort_dir: folder.path().join("absent"), ..Options::default() };
    let got =
        read_with(&[folder.save("f.csv", PLAIN.replace("02T13", "03T13"))], options).unwrap_err();
    assert!(got.contains("absent: cannot keep ticks here") && got.contains("TMPDIR"), "{got}");
}
