//! How much memory there is, so that a size that cannot fit is refused before it is allocated.

use std::fs::read_to_string;
use std::path::Path;

/// The most bytes that the processes of this machine can hold: its memory, or less under a control group's limit.
///
/// It is `u64::MAX` on a system that does not tell.
pub fn memory_limit() -> u64 {
    let installed = read_to_string("/proc/meminfo").ok().and_then(|text| {
        let kibibytes = text.strip_prefix("MemTotal:")?.split_whitespace().next()?.parse::<u64>().ok()?;
        Some(kibibytes << 10)
    });
    let groups = read_to_string("/proc/self/cgroup").unwrap_or_default();
    let groups = groups.lines().filter_map(|line| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", group] => Some((group, "/sys/fs/cgroup", "memory.max")),
        [_, "memory", group] => Some((group, "/sys/fs/cgroup/memory", "memory.limit_in_bytes")),
        _ => None,
    });
    let limits = groups.flat_map(|(group, root, file)| {
        let limit =
            move |group: &Path| read_to_string(format!("{root}{}/{file}", group.display())).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(limit)
    });
    limits.chain(installed).min().unwrap_or(u64::MAX)
}

/// A number of bytes for people, such as `12.5 MB`. It is a float because a refused size may be any size.
pub fn format_bytes(bytes: f64) -> String {
    const UNITS: [&str; 7] = ["B", "kB", "MB", "GB", "TB", "PB", "EB"];
    match (bytes.max(1.0).log10() / 3.0) as usize {
        0 => format!("{bytes:.0} B"),
        power if power < UNITS.len() => format!("{:.1} {}", bytes / 1000f64.powi(power as i32), UNITS[power]),
        _ => format!("{bytes:.1e} B"),
    }
}
