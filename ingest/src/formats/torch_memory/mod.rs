//! PyTorch's two dumps of memory use: the allocator's snapshot and the profiler's timeline.

mod frames;
mod pickle;
mod snapshot;
mod timeline;

pub(super) use snapshot::FORMAT as SNAPSHOT_FORMAT;
pub(super) use timeline::FORMAT as TIMELINE_FORMAT;
