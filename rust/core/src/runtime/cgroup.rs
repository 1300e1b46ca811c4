//! The memory limit that Linux's control groups set on a process.
//!
//! sysinfo reads only the top group, which misses the limits of systemd units and Slurm jobs.

use std::fs;
use std::path::Path;

/// The least limit, in bytes, of a process's groups and their ancestors. `root` is where the groups
/// are mounted, and `memberships` is the text of `/proc/self/cgroup`.
pub(super) fn memory_limit(root: &Path, memberships: &str) -> Option<u64> {
    let mut limits = vec![];
    for line in memberships.lines() {
        let fields: Vec<&str> = line.splitn(3, ':').collect();
        let [_, controllers, group] = fields[..] else { continue };
        let (mount, files) = if controllers.is_empty() {
            // Version 2 stops a process at `max`, and throttles it from `high`.
            (root.to_owned(), &["memory.max", "memory.high"][..])
        } else if controllers.split(',').any(|controller| controller == "memory") {
            (root.join(controllers), &["memory.limit_in_bytes"][..])
        } else {
            continue;
        };
        // A container may have its own group mounted at the top, so the deeper folders can be absent.
        for ancestor in Path::new(group.trim_start_matches('/')).ancestors() {
            for file in files {
                limits.extend(read_number(&mount.join(ancestor).join(file)));
            }
        }
    }
    limits.into_iter().min()
}

/// The number in a file. `None` if the file is absent, or says "max".
fn read_number(path: &Path) -> Option<u64> {
    fs::read_to_string(path).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(memberships: &str, files: &[(&str, &str)]) -> Option<u64> {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        memory_limit(root.path(), memberships)
    }

    #[test]
    fn version_2_takes_the_least_limit_on_the_way_up() {
        let files = [
            ("jobs/memory.max", "9000"),
            ("jobs/a:1/memory.max", "max"),
            ("jobs/b/memory.max", "8000"),
            ("jobs/b/memory.high", "7000"),
        ];
        assert_eq!(limit("0::/jobs/a:1\n", &files), Some(9000));
        assert_eq!(limit("0::/jobs/b\n", &files), Some(7000));
        assert_eq!(limit("0::/\n", &files), None);
        assert_eq!(limit("", &files), None);
    }

    #[test]
    fn version_1_follows_the_memory_controller() {
        let files = [
            ("memory/memory.limit_in_bytes", "9223372036854771712"),
            ("memory/job/memory.limit_in_bytes", "5000"),
            ("memory/other/memory.limit_in_bytes", "1000"),
        ];
        assert_eq!(limit("5:cpu,cpuacct:/other\n4:memory:/job\n0::/\n", &files), Some(5000));
    }

    #[test]
    fn a_container_has_its_group_at_the_top() {
        assert_eq!(limit("0::/\n", &[("memory.max", "4000")]), Some(4000));
        let files = [("memory/memory.limit_in_bytes", "3000")];
        assert_eq!(limit("4:memory:/docker/1f2e\n", &files), Some(3000));
    }
}
