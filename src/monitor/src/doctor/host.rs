//! What the kernel and systemd say of a host, through its files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

pub(super) type Cores = BTreeSet<usize>;

/// Above any kernel's limit, so that a damaged list cannot fill memory.
const MAX_CORE: usize = 1 << 16;

pub struct Host {
    root: PathBuf,
}

pub(super) struct Mount {
    pub kind: String,
    pub options: String,
}

impl Host {
    /// `root` holds `sys`, `proc`, `dev`, `etc` and `run`.
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    pub(super) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
    }

    pub(super) fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        Some(fs::read_to_string(self.path(path)).ok()?.trim().to_owned())
    }

    /// The names in a folder, in order.
    pub(super) fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let mut names = Vec::from_iter(entries.flat_map(|it| it.file_name().into_string()));
        names.sort();
        names
    }

    /// From a list such as `0-3,8`.
    pub(super) fn cores(&self, path: &str) -> Option<Cores> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            Some(first.parse().ok()?..=last.parse::<usize>().ok()?.min(MAX_CORE))
        };
        Some(self.read(path)?.split(',').filter_map(range).flatten().collect())
    }

    /// The mount that holds `path`.
    pub(super) fn mount_of(&self, path: &Path) -> Option<Mount> {
        let mounts = self.read("/proc/mounts")?;
        let lines = mounts.lines().map(|line| Vec::from_iter(line.split(' ')));
        // Of two at one place, the later hides the earlier.
        let holders = lines.filter(|fields| fields.len() > 3 && path.starts_with(fields[1]));
        let fields = holders.max_by_key(|fields| fields[1].len())?;
        Some(Mount { kind: fields[2].to_owned(), options: fields[3].to_owned() })
    }

    /// The instances that have a pipeline, or whose last one was killed.
    pub fn claimed_instances(&self) -> Vec<String> {
        let instance =
            |name: &String| Some(name.strip_prefix("tickweir.")?.strip_suffix(".lock")?.to_owned());
        self.names("/dev/shm").iter().filter_map(instance).collect()
    }
}

/// As the kernel's parameters take them.
pub(super) fn list<'a>(cores: impl IntoIterator<Item = &'a usize>) -> String {
    Vec::from_iter(cores.into_iter().map(usize::to_string)).join(",")
}
