//! A well-tuned host of four physical cores, and one fault at a time.

use std::fs;
use tempfile::TempDir;
use tickweir_monitor::doctor::{self, Finding, Host, Needs, Verdict};

const TUNED: &[(&str, &str)] = &[
    ("CPU/online", "0-7\n"),
    ("CPU/isolated", "2-3,6-7\n"),
    ("CPU/nohz_full", "2-3\n"),
    ("CPU/cpu2/topology/thread_siblings_list", "2,6\n"),
    ("CPU/cpu3/topology/thread_siblings_list", "3,7\n"),
    ("CPU/cpu2/cpufreq/scaling_governor", "performance\n"),
    ("CPU/cpu3/cpufreq/scaling_governor", "performance\n"),
    ("CLOCK/current_clocksource", "tsc\n"),
    ("CLOCK/available_clocksource", "tsc hpet acpi_pm \n"),
    ("HUGE/enabled", "always [madvise] never\n"),
    ("HUGE/shmem_enabled", "always within_size advise [never] deny force\n"),
    ("proc/irq/9/effective_affinity_list", "0\n"),
    ("proc/irq/24/effective_affinity_list", "1\n"),
    ("proc/mounts", "/dev/sda / ext4 rw 0 0\ntmpfs /dev/shm tmpfs rw,huge=within_size 0 0\n"),
    ("proc/swaps", "Filename Type Size Used Priority\n"),
    ("proc/self/cgroup", "0::/system.slice/tickweir.service\n"),
    ("proc/self/status", "Name:\ttickweir\nUid:\t998\t998\t998\t998\n"),
    ("run/systemd/system/any.service", ""),
    ("etc/systemd/logind.conf", "[Login]\n#RemoveIPC=no\n"),
    ("dev/shm/other", ""),
];
const SWAP: (&str, &str) = ("proc/swaps", "Filename Type Size Used Priority\n/swap file 1 0 -2\n");
const PERSON: (&str, &str) = ("proc/self/status", "Uid:\t1000\t1000\t1000\t1000\n");

fn needs() -> Needs {
    Needs { instance: "prod".into(), pinned_cores: vec![2, 3], shm_bytes: 1 << 20, data_dir: None }
}

fn host(changes: &[(&str, &str)]) -> TempDir {
    let root = TempDir::new().unwrap();
    for (name, text) in TUNED.iter().chain(changes) {
        let name = (name.replace("CPU", "sys/devices/system/cpu"))
            .replace("CLOCK", "sys/devices/system/clocksource/clocksource0")
            .replace("HUGE", "sys/kernel/mm/transparent_hugepage");
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    root
}

fn complaints(root: &TempDir, needs: &Needs) -> Vec<Finding> {
    let findings = doctor::examine(&Host::at(root.path()), needs);
    findings.into_iter().filter(|finding| finding.verdict != Verdict::Ok).collect()
}

#[track_caller]
fn assert_only(found: &[Finding], verdict: Verdict, words: &str) {
    let [finding] = found else { panic!("{words}: {found:?}") };
    assert!(finding.verdict == verdict && finding.to_string().contains(words), "{finding}");
}

#[test]
fn each_fault_is_found_alone_with_its_mend() {
    let logind = "etc/systemd/logind.conf";
    let faults: &[(&[(&str, &str)], &str)] = &[
        (&[("CPU/isolated", "2,6-7\n")], "isolcpus=managed_irq,domain,2,3,6,7"),
        (&[("CPU/nohz_full", "(null)\n")], "nohz_full=2,3"),
        (&[("CPU/isolated", "2-3,6\n")], "add 7 to isolcpus"),
        (&[("CPU/cpu2/topology/thread_siblings_list", "2-3\n")], "halves of one physical core"),
        (&[("proc/irq/24/effective_affinity_list", "3\n")], "irqaffinity=0,1,4,5,6,7"),
        (&[("CPU/cpu3/cpufreq/scaling_governor", "powersave\n")], "cpupower --cpu 3 "),
        (&[("CLOCK/current_clocksource", "hpet\n")], "clocksource=tsc"),
        (&[("HUGE/enabled", "always madvise [never]\n")], "transparent_hugepage=madvise"),
        (&[("HUGE/shmem_enabled", "never [deny]\n")], "shmem_enabled"),
        (&[("proc/mounts", "tmpfs /dev/shm tmpfs rw 0 0\n")], "remount,huge=within_size"),
        (&[SWAP], "MemorySwapMax=0"),
        (&[PERSON], "RemoveIPC=no"),
        (
            &[
                PERSON,
                (logind, "RemoveIPC=no"),
                ("run/systemd/logind.conf.d/a.conf", "RemoveIPC=1"),
            ],
            "RemoveIPC=no",
        ),
    ];
    for (changes, words) in faults {
        assert_only(&complaints(&host(changes), &needs()), Verdict::Warning, words);
    }
}

#[test]
fn a_tuned_or_mended_host_has_no_findings() {
    let mended: &[&[(&str, &str)]] = &[
        &[],
        &[SWAP, ("sys/fs/cgroup/system.slice/memory.swap.max", "0\n")],
        &[PERSON, ("etc/systemd/logind.conf", "[Login]\nRemoveIPC = No\n")],
        &[
            PERSON,
            ("usr/lib/systemd/logind.conf.d/a.conf", "RemoveIPC=yes"),
            ("etc/systemd/logind.conf.d/a.conf", "RemoveIPC=no"),
        ],
    ];
    for changes in mended {
        let found = complaints(&host(changes), &needs());
        assert!(found.is_empty(), "{changes:?}: {found:?}");
    }
}

#[test]
fn room_is_needed_for_two_generations() {
    let root = host(&[]);
    // An instance's own segments count as room. This one is sparse, and dwarfs the free space.
    let segment = fs::File::create(root.path().join("dev/shm/tickweir.prod.tables")).unwrap();
    let space = rustix::fs::statvfs(root.path()).unwrap();
    let held = 3 * space.f_bavail * space.f_frsize;
    segment.set_len(held).unwrap();
    let needing = |shm_bytes| complaints(&root, &Needs { shm_bytes, ..needs() });
    assert!(needing(held / 2).is_empty());
    assert_only(&needing(held), Verdict::Warning, "twice as much");
    assert_only(&needing(2 * held), Verdict::Failure, "lower `shm_budget`");
}

#[test]
fn the_journal_needs_a_folder_on_a_disk() {
    let root = host(&[("file", "")]);
    let keeping_in =
        |dir: &str| complaints(&root, &Needs { data_dir: Some(dir.into()), ..needs() });
    assert_only(&keeping_in("/dev/shm/data"), Verdict::Warning, "a reboot loses the journal");
    assert_only(&keeping_in("/file/data"), Verdict::Failure, "cannot write");
}

#[test]
fn what_a_host_does_not_say_is_not_called_well() {
    let found = complaints(&TempDir::new().unwrap(), &needs());
    for check in ["isolated cores", "sibling threads", "governor", "clock source", "/dev/shm space"]
    {
        assert!(found.iter().any(|finding| finding.check == check), "{check}");
    }
    let floating = complaints(&host(&[]), &Needs { pinned_cores: Vec::new(), ..needs() });
    assert_only(&floating, Verdict::Warning, "no thread is pinned");
}
