//! Decides whether a large dump's host events can be left unread.

use crate::tables::builder::TraceBuilder;
use crate::tables::error::Failure;
use crate::tables::labels::GpuKind;
use crate::tables::options::{Detail, MIN_GPU_ROWS_TO_SKIP_HOST};

/// Takes in every call that launches a kernel or a graph; a few others only cost time.
pub(super) fn may_launch(call: &str) -> bool {
    call.contains("Launch")
}

/// They show whether GPU work is missing, so they are skipped only if a count of the launch calls shows that none is.
pub(super) fn skips_host(
    trace: &TraceBuilder,
    detail: Detail,
    count_launch_calls: impl FnOnce() -> Result<u64, Failure>,
) -> Result<bool, Failure> {
    if detail != Detail::GpuWork || trace.gpu.len() < MIN_GPU_ROWS_TO_SKIP_HOST {
        return Ok(false);
    }
    let mut launch_count = 0;
    let call_count = rayon::in_place_scope(|tasks| {
        tasks.spawn(|_| launch_count = count_launches(trace));
        count_launch_calls()
    });
    Ok(call_count? <= launch_count)
}

fn count_launches(trace: &TraceBuilder) -> u64 {
    // Ids mostly rise in long runs, so a word of 64 bits holds several.
    let (mut words, mut latest) = (foldhash::HashMap::<_, u64>::default(), ((None, 0), 0));
    trace.gpu.inspect(
        #[inline(always)]
        |row| {
            if let (GpuKind::Kernel | GpuKind::Graph, Some(id)) = (row.kind, row.correlation) {
                if latest.0 != (row.process, id >> 6) {
                    *words.entry(latest.0).or_default() |= latest.1;
                    latest = ((row.process, id >> 6), 0);
                }
                latest.1 |= 1 << (id & 63);
            }
        },
    );
    *words.entry(latest.0).or_default() |= latest.1;
    words.values().map(|word| u64::from(word.count_ones())).sum()
}
