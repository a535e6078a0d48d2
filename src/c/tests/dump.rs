//! `dump INSTANCE TABLE`: prints each row's symbol and bytes until the day ends, as `dump.c` does.

use std::time::Duration;
use tickweir_client::schema::Value;
use tickweir_client::{Error, Market, Next, Subscribe};

fn main() -> Result<(), Error> {
    let arguments: Vec<_> = std::env::args().collect();
    let mut rows =
        Market::connect(&arguments[1])?.subscribe_raw(&arguments[2], &Subscribe::default())?;
    let (key, mut row) = (rows.schema().key().unwrap().clone(), vec![0; rows.schema().row_size]);
    println!("ready");
    while rows.wait_batch(&mut row, Duration::MAX)? == Next::Row(1) {
        let Value::Symbol(id) = key.get(&row) else { panic!("a row has no symbol") };
        let hex: String = row.iter().map(|byte| format!("{byte:02x}")).collect();
        println!("{} {hex}", rows.name(id));
    }
    Ok(())
}
