//! Whether there is room for the segments and the journal, and whether they will stay put.

use super::{Finding, Host, Needs};
use bytesize::ByteSize;
use rustix::fs::{Access, access, statvfs};
use std::collections::BTreeMap;
use std::path::Path;

const SHM: &str = "/dev/shm";
/// A journal of 500 million ticks, which is a busy day of both exchanges.
const BUSY_DAY: ByteSize = ByteSize::b(72 * 500_000_000);
/// systemd spares root, and system users up to this number.
const LAST_SYSTEM_USER: u32 = 999;

pub(super) fn examine(host: &Host, needs: &Needs) -> Vec<Finding> {
    let mut findings = vec![
        huge_pages(host),
        huge_shared_pages(host),
        shm_space(host, needs),
        locked_memory(host),
        remove_ipc(host),
    ];
    findings.extend(needs.data_dir.as_deref().map(|dir| data_directory(host, dir)));
    findings
}

/// The choice in brackets, as in `always [madvise] never`.
fn huge_page_setting(host: &Host, name: &str) -> Option<String> {
    let choices = host.read(format!("/sys/kernel/mm/transparent_hugepage/{name}"))?;
    Some(choices.split_once('[')?.1.split_once(']')?.0.to_owned())
}

fn huge_pages(host: &Host) -> Finding {
    const CHECK: &str = "huge pages";
    match huge_page_setting(host, "enabled").as_deref() {
        Some(setting @ ("always" | "madvise")) => {
            Finding::ok(CHECK, format!("`{setting}`: the order table gets them"))
        }
        _ => Finding::warning(
            CHECK,
            "the order table gets none, so its look-ups miss the TLB",
            "boot with transparent_hugepage=madvise",
        ),
    }
}

fn huge_shared_pages(host: &Host) -> Finding {
    const CHECK: &str = "huge pages";
    let Some(mount) = host.mount_of(Path::new(SHM)) else {
        return Finding::skipped(CHECK, "the mount of /dev/shm is not listed");
    };
    let is_asked =
        mount.options.split(',').any(|it| ["huge=always", "huge=within_size"].contains(&it));
    let mend = match huge_page_setting(host, "shmem_enabled").as_deref() {
        Some("deny") => {
            "echo never > /sys/kernel/mm/transparent_hugepage/shmem_enabled, and \
             mount -o remount,huge=within_size /dev/shm"
        }
        setting if is_asked || setting == Some("force") => {
            return Finding::ok(CHECK, "shared memory gets them");
        }
        _ => "mount -o remount,huge=within_size /dev/shm, and put that option in /etc/fstab",
    };
    Finding::warning(CHECK, "shared memory gets none", mend)
}

/// A tmpfs with no size limit reports no blocks at all.
fn free_bytes(path: &Path) -> std::io::Result<u64> {
    let space = statvfs(path)?;
    Ok(if space.f_blocks == 0 { u64::MAX } else { space.f_bavail * space.f_frsize })
}

fn shm_space(host: &Host, needs: &Needs) -> Finding {
    const CHECK: &str = "/dev/shm space";
    let free = match free_bytes(&host.path(SHM)) {
        Ok(u64::MAX) => return Finding::ok(CHECK, "it has no size limit"),
        Ok(free) => free,
        Err(error) => return Finding::failure(CHECK, error, "mount a tmpfs at /dev/shm"),
    };
    let prefix = format!("tickweir.{}.", needs.instance);
    let own = host.names(SHM).into_iter().filter(|name| name.starts_with(&prefix));
    let held: u64 =
        own.flat_map(|name| host.path(SHM).join(name).metadata()).map(|it| it.len()).sum();
    let (room, needed) = (free + held, needs.shm_bytes);
    let found = format!("{} needed, {} to be had", ByteSize(needed), ByteSize(room));
    let mend = format!(
        "lower `shm_budget`, or make /dev/shm {} larger: mount -o remount,size=... (in Docker, \
         --shm-size)",
        ByteSize((2 * needed).saturating_sub(room))
    );
    if room < needed {
        Finding::failure(CHECK, found, mend)
    } else if room < 2 * needed {
        Finding::warning(CHECK, found + "; a restart or a new day may need twice as much", mend)
    } else {
        Finding::ok(CHECK, found)
    }
}

/// The pipeline faults its pages in ahead of use and calls no `mlock`, so only swap can take them.
fn locked_memory(host: &Host) -> Finding {
    const CHECK: &str = "locked memory";
    let Some(swaps) = host.read("/proc/swaps") else {
        return Finding::ok(CHECK, "this kernel cannot swap");
    };
    if swaps.lines().count() <= 1 {
        return Finding::ok(CHECK, "there is no swap, so pages stay in memory");
    }
    let groups = host.read("/proc/self/cgroup").unwrap_or_default();
    let group = groups.lines().find_map(|line| line.strip_prefix("0::/")).unwrap_or_default();
    let forbids = |group: &Path| {
        let limit = Path::new("/sys/fs/cgroup").join(group).join("memory.swap.max");
        host.read(limit).is_some_and(|limit| limit == "0")
    };
    if Path::new(group).ancestors().any(forbids) {
        return Finding::ok(CHECK, "this control group may not swap");
    }
    Finding::warning(
        CHECK,
        "the order table and the rings can be swapped out",
        "run it with MemorySwapMax=0, as deploy/systemd does, or swapoff -a",
    )
}

fn remove_ipc(host: &Host) -> Finding {
    const CHECK: &str = "RemoveIPC";
    if !host.path("/run/systemd/system").is_dir() {
        return Finding::ok(CHECK, "systemd is not running");
    }
    let status = host.read("/proc/self/status").unwrap_or_default();
    let users = status.lines().find_map(|line| line.strip_prefix("Uid:"));
    let user = users.and_then(|ids| ids.split_whitespace().nth(1)?.parse::<u32>().ok());
    if user.is_some_and(|user| user <= LAST_SYSTEM_USER) {
        Finding::ok(CHECK, "it spares this user, which is a system user")
    } else if !logind_removes_ipc(host) {
        Finding::ok(CHECK, "off")
    } else {
        Finding::warning(
            CHECK,
            "systemd deletes this user's shared memory at the last logout",
            "run it as a system user, as deploy/systemd does, or set RemoveIPC=no in \
             /etc/systemd/logind.conf",
        )
    }
}

/// The first main file counts, then the drop-ins in order of name. Of two with one name, /etc's does.
fn logind_removes_ipc(host: &Host) -> bool {
    let roots = ["/etc", "/run", "/usr/local/lib", "/usr/lib"];
    let main = roots.iter().find_map(|root| host.read(format!("{root}/systemd/logind.conf")));
    let mut drop_ins = BTreeMap::new();
    for folder in roots.map(|root| format!("{root}/systemd/logind.conf.d")) {
        for name in host.names(&folder).into_iter().filter(|name| name.ends_with(".conf")) {
            let text = host.read(format!("{folder}/{name}")).unwrap_or_default();
            drop_ins.entry(name).or_insert(text);
        }
    }
    let lines = main.iter().chain(drop_ins.values()).flat_map(|text| text.lines());
    let last =
        lines.filter_map(|line| line.split_once('=')).rfind(|(key, _)| key.trim() == "RemoveIPC");
    last.is_none_or(|(_, value)| {
        !["no", "n", "false", "f", "off", "0"].contains(&value.trim().to_lowercase().as_str())
    })
}

fn data_directory(host: &Host, dir: &Path) -> Finding {
    const CHECK: &str = "data directory";
    let dir = std::path::absolute(dir).unwrap_or_else(|_| dir.to_owned());
    let (shown, path) = (dir.display(), host.path(&dir));
    // The pipeline makes what is missing.
    let existing = path.ancestors().find(|it| it.exists()).unwrap_or(&path);
    if !existing.is_dir() || access(existing, Access::WRITE_OK).is_err() {
        let mend = "make it a folder of the pipeline's user, or set `data_dir`";
        return Finding::failure(CHECK, format!("this user cannot write to {shown}"), mend);
    }
    if host.mount_of(&dir).is_some_and(|mount| ["tmpfs", "ramfs"].contains(&mount.kind.as_str())) {
        let found = format!("{shown} is in memory, so a reboot loses the journal");
        return Finding::warning(CHECK, found, "set `data_dir` to a folder on a disk");
    }
    match free_bytes(existing).map(ByteSize) {
        Ok(free) if free >= BUSY_DAY => Finding::ok(CHECK, format!("{shown} has {free} free")),
        Ok(free) => Finding::warning(
            CHECK,
            format!("{shown} has {free} free; a busy day of both exchanges journals {BUSY_DAY}"),
            "use a larger disk, or set `[journal] retain_days`",
        ),
        Err(error) => Finding::skipped(CHECK, format!("{shown}: {error}")),
    }
}
