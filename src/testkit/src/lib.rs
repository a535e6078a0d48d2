//! What the tests of several crates share.

mod allocations;

pub use allocations::{CountingAllocator, allocations};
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
    assert!(std::env::var_os("CI").is_none(), "../shared/{relative} is missing");
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    // Straight to the stream: the test harness would swallow `eprintln!`.
    let _ = writeln!(std::io::stderr(), "left out: {test} (needs ../shared/{relative})");
    None
}
