//! The committed headers are what the source generates. `UPDATE_HEADERS=1` rewrites them.

mod rows;

use std::path::Path;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

fn assert_committed(name: &str, generated: &str) {
    let path = Path::new(CRATE).join("include").join(name);
    if std::env::var_os("UPDATE_HEADERS").is_some() {
        std::fs::write(&path, generated).unwrap();
    }
    let is_current = std::fs::read_to_string(&path).unwrap() == generated;
    assert!(is_current, "{name} is stale; run `UPDATE_HEADERS=1 cargo test -p tickweir-c`");
}

#[test]
fn the_functions_header_is_current() {
    let config = cbindgen::Config::from_file(Path::new(CRATE).join("cbindgen.toml")).unwrap();
    let source = Path::new(CRATE).join("src/lib.rs");
    let bindings = cbindgen::Builder::new().with_config(config).with_src(source).generate();
    let mut header = Vec::new();
    bindings.unwrap().write(&mut header);
    assert_committed("tickweir.h", str::from_utf8(&header).unwrap());
}

#[test]
fn the_rows_header_is_current() {
    assert_committed("tickweir_rows.h", &rows::header());
}
