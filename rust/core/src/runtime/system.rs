//! What the operating system reports: environment variables, and the sizes of cache and memory.

use std::sync::LazyLock;

/// An environment variable, trimmed and in lower case. An empty one counts as unset.
pub(super) fn env_setting(name: &str) -> Option<String> {
    let value = std::env::var(name).ok()?.trim().to_lowercase();
    if value.is_empty() { None } else { Some(value) }
}

/// The size from which an output will not stay in the processor's cache.
pub(crate) fn cache_size() -> usize {
    static SIZE: LazyLock<usize> = LazyLock::new(|| {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        // SAFETY: `sysconf` has no preconditions.
        let last_level = unsafe { libc::sysconf(libc::_SC_LEVEL3_CACHE_SIZE) }.max(0) as usize;
        #[cfg(not(all(target_os = "linux", target_env = "gnu")))]
        let last_level = 16usize << 20;
        // A server's whole cache is reported, but one process gets only a share of it.
        last_level.clamp(4 << 20, 32 << 20)
    });
    *SIZE
}

/// The bytes of main memory that this process may use: the machine's, or its cgroup's limit.
pub(crate) fn physical_memory() -> usize {
    static BYTES: LazyLock<u64> = LazyLock::new(usable_memory);
    usize::try_from(*BYTES).unwrap_or(usize::MAX)
}

#[cfg(target_os = "linux")]
fn usable_memory() -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    // SAFETY: `sysconf` has no preconditions.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
    let installed = (pages as u64).saturating_mul(page_size as u64);
    let memberships = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = super::cgroup::memory_limit("/sys/fs/cgroup".as_ref(), &memberships);
    installed.min(limit.unwrap_or(u64::MAX))
}

#[cfg(not(target_os = "linux"))]
fn usable_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
    // sysinfo gives 0 on a system that it does not know.
    match system.total_memory() {
        0 => u64::MAX,
        bytes => bytes,
    }
}
