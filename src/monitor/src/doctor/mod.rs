//! Checks of a host against what a configuration needs, each with the way to mend it.

mod cores;
mod host;
mod jitter;
mod memory;

pub use host::Host;
pub use jitter::jitter;
use std::fmt;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Ok,
    /// The host does not say, or the check was not made.
    Skipped,
    /// The pipeline would run, but with worse latency or at some risk.
    Warning,
    /// It would not start.
    Failure,
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub check: &'static str,
    pub verdict: Verdict,
    pub found: String,
    pub mend: Option<String>,
}

impl Finding {
    pub fn ok(check: &'static str, found: impl ToString) -> Self {
        Self { check, verdict: Verdict::Ok, found: found.to_string(), mend: None }
    }

    pub fn skipped(check: &'static str, why: impl ToString) -> Self {
        Self { verdict: Verdict::Skipped, ..Self::ok(check, why) }
    }

    pub fn warning(check: &'static str, found: impl ToString, mend: impl ToString) -> Self {
        Self { verdict: Verdict::Warning, mend: Some(mend.to_string()), ..Self::ok(check, found) }
    }

    pub fn failure(check: &'static str, found: impl ToString, mend: impl ToString) -> Self {
        Self { verdict: Verdict::Failure, ..Self::warning(check, found, mend) }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let verdict = ["ok", "skip", "WARN", "FAIL"][self.verdict as usize];
        write!(f, "{verdict:<6}{:<17}{}", self.check, self.found)?;
        self.mend.iter().try_for_each(|mend| write!(f, "\n{:<17}mend: {mend}", ""))
    }
}

/// What a live run asks of its host.
#[derive(Clone, Debug)]
pub struct Needs {
    pub instance: String,
    pub pinned_cores: Vec<usize>,
    pub shm_bytes: u64,
    /// `None` if there is no journal.
    pub data_dir: Option<PathBuf>,
}

/// Every check that only reads.
pub fn examine(host: &Host, needs: &Needs) -> Vec<Finding> {
    let mut findings = cores::examine(host, &needs.pinned_cores);
    findings.extend(memory::examine(host, needs));
    findings
}
