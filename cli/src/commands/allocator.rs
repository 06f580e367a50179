//! Where memory comes from.

use kernscope_ingest::Location;

/// Reading allocates and frees a set of columns for every chunk, on every thread.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Keeps the allocator's huge pages only for stores, whose reading is brief enough for page faults to matter.
///
/// A virtual machine that gives free memory back to its host is slow to supply such pages, and a parser leaves
/// many half empty. The allocator's own switch would act at start-up, and the program that `record` runs would
/// inherit it.
pub fn prepare_for(locations: &[Location]) {
    if !locations.iter().all(Location::is_store) {
        #[cfg(target_os = "linux")]
        // SAFETY: this call takes no pointer, and only changes how later page faults are served.
        unsafe {
            libc::prctl(libc::PR_SET_THP_DISABLE, 1usize, 0usize, 0usize, 0usize);
        }
    }
}

/// Runs `work` without huge pages, as clearing those for the first few allocations takes a third of a short command.
pub fn with_small_pages<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_os = "linux")]
    // SAFETY: these calls take no pointer either.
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
