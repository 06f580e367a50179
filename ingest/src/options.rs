//! What a caller can ask of the readers.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::formats::LogPattern;

/// How to read. The default reads everything, and repairs what it can.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReadOptions {
    /// Refuse a damaged input instead of reading what is whole.
    pub strict: bool,
    /// The caller needs GPU work only, so a reader may skip calls and ranges where there is some.
    pub gpu_only: bool,
    /// Lines to take from a training log, in place of those of the known programs.
    pub log_patterns: Vec<LogPattern>,
    /// Grows by the bytes taken from disk, up to [`Location::size_bytes`](crate::Location::size_bytes)
    /// for each input, so that another thread can show progress.
    pub bytes_read: Arc<AtomicU64>,
}
