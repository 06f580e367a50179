//! A file mapped into memory, which is several times cheaper than copying it from the page cache.
//!
//! Reading a page that its file has lost raises SIGBUS. The handler here puts zeros in its place, and the reader
//! learns of the loss when it has finished.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use memmap2::{Mmap, UncheckedAdvice};

/// One more file than this is read without a mapping.
const MOST_MAPPINGS: usize = 256;
/// A multiple of every page size in use, and the largest unit in which the kernel maps a file.
const RELEASE_BYTES: usize = 2 << 20;
/// So many go at once, as each release interrupts every thread of the process.
const RELEASE_UNITS: usize = 4;

/// The addresses of one mapping, where the signal handler can find them.
struct Slot {
    is_taken: AtomicBool,
    start: AtomicUsize,
    end: AtomicUsize,
    has_lost_pages: AtomicBool,
}

static SLOTS: [Slot; MOST_MAPPINGS] = [const {
    Slot {
        is_taken: AtomicBool::new(false),
        start: AtomicUsize::new(0),
        end: AtomicUsize::new(0),
        has_lost_pages: AtomicBool::new(false),
    }
}; MOST_MAPPINGS];

static EARLIER_ACTION: OnceLock<libc::sigaction> = OnceLock::new();

extern "C" fn on_bus_error(signal: libc::c_int, info: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the handler is installed with SA_SIGINFO, so `info` is valid. The zeros replace only pages of a mapping
    // that this thread is reading, and that is therefore alive. Each call here is a plain system call.
    unsafe {
        let address = (*info).si_addr() as usize;
        for slot in &SLOTS {
            let (start, end) = (slot.start.load(SeqCst), slot.end.load(SeqCst));
            if (start..end).contains(&address) && slot.start.load(SeqCst) == start {
                let flags = libc::MAP_FIXED | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
                slot.has_lost_pages.store(true, SeqCst);
                let first = address - (address - start) % RELEASE_BYTES;
                if libc::mmap(first as *mut _, end - first, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED {
                    return;
                }
            }
        }
        // The fault is not ours, and comes again.
        match EARLIER_ACTION.get() {
            Some(earlier) => _ = libc::sigaction(signal, earlier, std::ptr::null_mut()),
            None => _ = libc::signal(signal, libc::SIG_DFL),
        }
    }
}

fn catch_bus_errors() {
    // SAFETY: zeroed actions are valid, and the handler has the signature that SA_SIGINFO asks for.
    EARLIER_ACTION.get_or_init(|| unsafe {
        let (mut action, mut earlier): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        action.sa_sigaction = on_bus_error as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
        libc::sigaction(libc::SIGBUS, &action, &mut earlier);
        earlier
    });
}

pub(crate) struct Mapped {
    map: Mmap,
    file: File,
    slot: &'static Slot,
    released_bytes: AtomicUsize,
}

impl Mapped {
    /// `None` where the file system does not map files.
    pub fn of(file: &File) -> Option<Self> {
        let file = file.try_clone().ok()?;
        // SAFETY: another process may change these bytes while they are read. Every index into them is checked, and
        // all that outlives the parse is copied out, so that can give only what a torn read would.
        let map = unsafe { Mmap::map(&file) }.ok()?;
        let slot = SLOTS.iter().find(|slot| !slot.is_taken.swap(true, SeqCst))?;
        catch_bus_errors();
        slot.has_lost_pages.store(false, SeqCst);
        slot.start.store(map.as_ptr() as usize, SeqCst);
        slot.end.store(map.as_ptr() as usize + map.len(), SeqCst);
        // This reads far ahead, into pages that are quick to map again. `Sequential` would get them evicted first.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Some(Self { map, file, slot, released_bytes: AtomicUsize::new(0) })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.map
    }

    /// Says that the bytes before `offset` have been used, so that they stop counting as this process's memory.
    pub fn release_before(&self, offset: usize) {
        let end = offset - offset % (RELEASE_UNITS * RELEASE_BYTES);
        let Range { start, end } = self.released_bytes.fetch_max(end, SeqCst)..end;
        if start < end {
            self.release(start..end);
        }
    }

    /// The same for a reader that jumps about.
    pub fn release_all(&self) {
        self.release(0..self.map.len());
    }

    fn release(&self, offsets: Range<usize>) {
        // SAFETY: the mapping is shared and read-only, so a page that is read again comes back the same.
        _ = unsafe { self.map.unchecked_advise_range(UncheckedAdvice::DontNeed, offsets.start, offsets.len()) };
    }

    /// Fails if some of the bytes were not the file's.
    pub fn check_whole(&self) -> io::Result<()> {
        if self.slot.has_lost_pages.load(SeqCst) || self.file.metadata()?.len() < self.map.len() as u64 {
            return Err(io::Error::other("it shrank or became unreadable while it was being read"));
        }
        Ok(())
    }
}

impl Drop for Mapped {
    fn drop(&mut self) {
        self.slot.end.store(0, SeqCst);
        self.slot.is_taken.store(false, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_that_shrinks_is_an_error_and_no_crash() {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&vec![7; 5 << 20]).unwrap();
        let mapped = Mapped::of(&file).unwrap();
        mapped.release_before(3 << 20);
        assert!(mapped.bytes()[0] == 7 && mapped.check_whole().is_ok());
        file.set_len(1 << 20).unwrap();
        assert_eq!(std::hint::black_box(mapped.bytes())[3 << 20], 0);
        // As a profiler does that writes the file anew.
        file.set_len(5 << 20).unwrap();
        assert!(mapped.check_whole().unwrap_err().to_string().contains("shrank"));
    }
}
