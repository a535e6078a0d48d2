//! Whether the pinned cores are left alone, and run at full speed.

use super::host::{Cores, list};
use super::{Finding, Host};

const CPU: &str = "/sys/devices/system/cpu";

pub(super) fn examine(host: &Host, pinned: &[usize]) -> Vec<Finding> {
    let pinned = Cores::from_iter(pinned.iter().copied());
    if pinned.is_empty() {
        let mend = "give it a core for each thread and one more, and leave `[placement] pin` unset";
        return vec![Finding::warning("pinning", "no thread is pinned", mend), clock_source(host)];
    }
    let isolated = host.cores(&format!("{CPU}/isolated")).unwrap_or_default();
    vec![
        isolation(&pinned, &isolated),
        timer_ticks(host, &pinned),
        siblings(host, &pinned, &isolated),
        interrupts(host, &pinned),
        governor(host, &pinned),
        clock_source(host),
    ]
}

fn isolation(pinned: &Cores, isolated: &Cores) -> Finding {
    const CHECK: &str = "isolated cores";
    if pinned.is_subset(isolated) {
        return Finding::ok(CHECK, format!("cores {} are isolated", list(pinned)));
    }
    Finding::warning(
        CHECK,
        format!("other work may be scheduled on cores {}", list(pinned.difference(isolated))),
        format!(
            "boot with isolcpus=managed_irq,domain,{}, and name those in `[placement] cores`",
            list(pinned.union(isolated))
        ),
    )
}

fn timer_ticks(host: &Host, pinned: &Cores) -> Finding {
    const CHECK: &str = "timer ticks";
    let tickless = host.cores(&format!("{CPU}/nohz_full"));
    let found = match &tickless {
        Some(tickless) if pinned.is_subset(tickless) => return Finding::ok(CHECK, "off"),
        Some(tickless) => format!("they interrupt cores {}", list(pinned.difference(tickless))),
        None => "this kernel cannot stop them".to_owned(),
    };
    let cores = list(pinned.union(&tickless.unwrap_or_default()));
    let mend = format!("boot a kernel that has CONFIG_NO_HZ_FULL with nohz_full={cores}");
    Finding::warning(CHECK, found, mend)
}

fn siblings(host: &Host, pinned: &Cores, isolated: &Cores) -> Finding {
    const CHECK: &str = "sibling threads";
    let mut busy = Cores::new();
    for &core in pinned {
        let Some(mut others) =
            host.cores(&format!("{CPU}/cpu{core}/topology/thread_siblings_list"))
        else {
            return Finding::skipped(CHECK, format!("the kernel does not list core {core}'s"));
        };
        others.remove(&core);
        if let Some(other) = others.intersection(pinned).next() {
            return Finding::warning(
                CHECK,
                format!("cores {core} and {other} are halves of one physical core"),
                "list only one of them in `[placement] cores`; `lscpu -e` shows the pairs",
            );
        }
        busy.extend(others.difference(isolated));
    }
    if busy.is_empty() {
        return Finding::ok(CHECK, "nothing else runs on the pinned physical cores");
    }
    Finding::warning(
        CHECK,
        format!("other work may run on their siblings, cores {}", list(&busy)),
        format!("add {} to isolcpus and leave them idle, or boot with nosmt", list(&busy)),
    )
}

fn interrupts(host: &Host, pinned: &Cores) -> Finding {
    const CHECK: &str = "interrupts";
    let targets = |irq: &String| host.cores(&format!("/proc/irq/{irq}/effective_affinity_list"));
    let targets = Vec::from_iter(host.names("/proc/irq").iter().filter_map(targets));
    let online = host.cores(&format!("{CPU}/online")).unwrap_or_default();
    match targets.iter().filter(|cores| !cores.is_disjoint(pinned)).count() {
        _ if targets.is_empty() => Finding::skipped(CHECK, "the kernel does not list them"),
        0 => Finding::ok(CHECK, "no device interrupts the pinned cores"),
        count => Finding::warning(
            CHECK,
            format!("{count} of {} go to the pinned cores", targets.len()),
            format!(
                "boot with irqaffinity={}, and set IRQBALANCE_BANNED_CPULIST={} if irqbalance runs",
                list(online.difference(pinned)),
                list(pinned)
            ),
        ),
    }
}

fn governor(host: &Host, pinned: &Cores) -> Finding {
    const CHECK: &str = "governor";
    let of = |&core| Some((core, host.read(format!("{CPU}/cpu{core}/cpufreq/scaling_governor"))?));
    let mut governors = Vec::from_iter(pinned.iter().filter_map(of));
    if governors.is_empty() {
        return Finding::skipped(CHECK, "the kernel does not control the frequency here");
    }
    governors.retain(|(_, governor)| governor != "performance");
    let Some((_, governor)) = governors.first() else { return Finding::ok(CHECK, "performance") };
    let cores = list(governors.iter().map(|(core, _)| core));
    Finding::warning(
        CHECK,
        format!("`{governor}` may slow cores {cores}"),
        format!("cpupower --cpu {cores} frequency-set --governor performance"),
    )
}

fn clock_source(host: &Host) -> Finding {
    const CHECK: &str = "clock source";
    const FOLDER: &str = "/sys/devices/system/clocksource/clocksource0";
    /// Those that are read with no system call.
    const QUICK: [&str; 4] =
        ["tsc", "arch_sys_counter", "kvm-clock", "hyperv_clocksource_tsc_page"];
    let Some(source) = host.read(format!("{FOLDER}/current_clocksource")) else {
        return Finding::skipped(CHECK, "the kernel does not name it");
    };
    if QUICK.contains(&source.as_str()) {
        return Finding::ok(CHECK, source);
    }
    let available = host.read(format!("{FOLDER}/available_clocksource")).unwrap_or_default();
    let mend = match available.split(' ').find(|source| QUICK.contains(source)) {
        Some(quick) => format!("boot with clocksource={quick}"),
        None => "`dmesg | grep -i tsc` says why the kernel gave up the TSC".to_owned(),
    };
    Finding::warning(CHECK, format!("`{source}` is slow to read"), mend)
}
