//! What the tests of several crates share.

mod allocations;
mod nats;

pub use allocations::{CountingAllocator, allocations};
pub use nats::Nats;
use std::io::Write;
use std::path::{Path, PathBuf};

/// A path in the outside data that lies beside the repository, or `None` if it is not there.
///
/// # Panics
/// In CI, where no suite may be left out.
pub fn shared(relative: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared").join(relative);
    if path.exists() {
        return Some(path);
    }
    leave_out(&format!("../shared/{relative}"));
    None
}

fn leave_out(needed: &str) {
    assert!(std::env::var_os("CI").is_none(), "{needed} is missing");
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    // Straight to the stream: the test harness would swallow `eprintln!`.
    let _ = writeln!(std::io::stderr(), "left out: {test} (needs {needed})");
}
