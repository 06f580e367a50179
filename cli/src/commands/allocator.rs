//! Where memory comes from.

/// Reading allocates and frees a set of columns for every chunk, on every thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs `work` without huge pages, as clearing those for the first few allocations takes a third of a short command.
pub fn with_small_pages<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_os = "linux")]
    // SAFETY: these calls take no pointer, and only change how later page faults are served.
    unsafe {
        if libc::prctl(libc::PR_GET_THP_DISABLE, 0usize, 0usize, 0usize, 0usize) == 0 {
            libc::prctl(libc::PR_SET_THP_DISABLE, 1usize, 0usize, 0usize, 0usize);
            let outcome = work();
            libc::prctl(libc::PR_SET_THP_DISABLE, 0usize, 0usize, 0usize, 0usize);
            return outcome;
        }
    }
    work()
}
