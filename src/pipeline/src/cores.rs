//! Turning a placement into cores.

use crate::config::StageName;
use crate::error::{Result, refuse};
use crate::{Placement, Wait};
use core_affinity::CoreId;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Where one day's threads run.
#[derive(Clone, Debug)]
pub(crate) struct Cores {
    pub groups: Vec<Vec<StageName>>,
    pub shards: usize,
    pub wait: Wait,
    /// One for each thread, in the order of `[placement] cores`; none if threads float.
    pinned: Vec<usize>,
    others: Vec<usize>,
}

/// The cores that the calling thread may use.
pub(crate) fn allowed() -> Vec<usize> {
    core_affinity::get_core_ids().unwrap_or_default().into_iter().map(|core| core.id).collect()
}

impl Cores {
    /// Every shard and stage on the calling thread, wherever that runs.
    pub fn inline(shards: usize) -> Self {
        let groups = vec![StageName::ALL.into()];
        Self { groups, shards, wait: Wait::Sleep, pinned: Vec::new(), others: Vec::new() }
    }

    /// A `live` run pins and spins unless told not to, provided that a core stays free. A replay
    /// does neither unless told to. With nothing to `merge`, the engines get no thread.
    pub fn assign(
        placement: &Placement,
        allowed: &[usize],
        live: bool,
        merge: bool,
    ) -> Result<Self> {
        let wants_throughput = !live && merge && allowed.len() > 1;
        let (groups, shards) = (placement.threads(wants_throughput).0, placement.shards());
        let threads = match groups.len() {
            1 => 1,
            count => 1 + shards * (count - 2) + usize::from(merge),
        };
        let roomy = threads < allowed.len();
        let pinned = match (&placement.cores, placement.pin) {
            (_, Some(false)) => Vec::new(),
            (Some(cores), _) => checked(cores, threads, allowed)?,
            (None, Some(true)) if threads > allowed.len() => {
                refuse!("cannot pin {threads} threads: this process may use only cores {allowed:?}")
            }
            (None, None) if !(live && roomy) => Vec::new(),
            // The lowest cores take most of the kernel's own work.
            (None, _) => allowed[allowed.len() - threads..].to_vec(),
        };
        let spin = live && !pinned.is_empty() && (roomy || placement.cores.is_some());
        let wait = placement.wait.unwrap_or(if spin { Wait::Spin } else { Wait::Sleep });
        let others = allowed.iter().copied().filter(|core| !pinned.contains(core)).collect();
        Ok(Self { groups, shards, wait, pinned, others })
    }

    pub fn pinned(&self) -> &[usize] {
        &self.pinned
    }

    /// Pins the calling thread as thread number `thread`, until the guard is dropped.
    pub fn pin(&self, thread: usize) -> Result<Affinity> {
        let guard = Affinity::current();
        match self.pinned.get(thread) {
            Some(&id) if !core_affinity::set_for_current(CoreId { id }) => {
                refuse!("cannot pin a thread to core {id}")
            }
            _ => Ok(guard),
        }
    }

    /// Keeps the calling thread, and those that it starts, off the pinned cores until the guard is
    /// dropped.
    pub fn keep_off(&self) -> Affinity {
        let (guard, mut set) = (Affinity::current(), CpuSet::new());
        self.others.iter().for_each(|&core| set.set(core));
        // With no other core this fails, and the thread shares the pinned ones.
        let _ = sched_setaffinity(None, &set);
        guard
    }
}

fn checked(cores: &[usize], threads: usize, allowed: &[usize]) -> Result<Vec<usize>> {
    // `core_affinity` would pin outside a `taskset` mask without a word.
    if let Some(core) = cores.iter().find(|core| !allowed.contains(core)) {
        refuse!(
            "core {core} cannot be had: this process may use cores {allowed:?}. An isolated core \
             must be granted with `taskset` or systemd's `CPUAffinity`"
        );
    }
    if let Some((_, core)) = cores.iter().enumerate().find(|(i, core)| cores[..*i].contains(core)) {
        refuse!("core {core} is listed twice in `cores`");
    }
    match cores.get(..threads) {
        Some(cores) => Ok(cores.to_vec()),
        None => refuse!("this placement has {threads} threads, and `cores` lists {}", cores.len()),
    }
}

/// Gives the thread its former cores back when dropped.
#[must_use]
pub struct Affinity(Option<CpuSet>);

impl Affinity {
    fn current() -> Self {
        Self(sched_getaffinity(None).ok())
    }
}

impl Drop for Affinity {
    fn drop(&mut self) {
        if let Some(set) = &self.0 {
            // The thread had these cores a moment ago; if it lost them, it stays where it is.
            let _ = sched_setaffinity(None, set);
        }
    }
}
