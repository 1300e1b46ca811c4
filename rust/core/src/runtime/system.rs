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

/// The bytes of main memory, or 16 GiB where the system does not say.
pub(crate) fn physical_memory() -> usize {
    #[cfg(unix)]
    // SAFETY: `sysconf` has no preconditions.
    return unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) * libc::sysconf(libc::_SC_PAGESIZE) }
        as usize;
    #[cfg(not(unix))]
    return 16 << 30;
}
