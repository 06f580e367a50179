//! Joins GPU work to the API call that launched it.

use kernscope_ingest::{CallRow, Text, Trace};

use crate::base::rows::RowRefs;
use crate::base::search::partition_point_near;
use crate::base::units::{duration, percent, ratio};

/// Profilers align the two clocks to within some tens of microseconds.
const CLOCK_TOLERANCE_NS: i64 = 100_000;
/// A few stray records do not make the whole clock wrong.
const EARLY_SHARE: f64 = 0.01;
/// No queue is so deep that even its luckiest kernel waits this long.
const IMPLAUSIBLE_WAIT_NS: i64 = 10_000_000_000;

/// What an API call is for, in CUDA's runtime and driver and in HIP alike.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum CallRole {
    KernelLaunch,
    GraphLaunch,
    /// Waits for the GPU.
    Synchronisation,
    Allocation,
    Copy,
    Other,
}

impl CallRole {
    pub fn of(name: &str) -> Self {
        let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
        match () {
            () if has(&["GraphLaunch"]) => Self::GraphLaunch,
            () if has(&["Launch"]) && !has(&["HostFunc", "Attribute"]) => Self::KernelLaunch,
            () if has(&["Synchronize"]) => Self::Synchronisation,
            () if has(&["Memcpy"]) => Self::Copy,
            () if has(&["alloc", "Alloc", "Free", "MemCreate", "MemMap", "MemUnmap", "MemRelease", "HostRegister"]) => {
                Self::Allocation
            }
            () => Self::Other,
        }
    }

    pub fn is_launch(self) -> bool {
        matches!(self, Self::KernelLaunch | Self::GraphLaunch)
    }
}

/// A row of `gpu` under its correlation id.
struct Numbered {
    process: u32,
    id: i64,
    row: u32,
}

impl Numbered {
    #[inline(always)]
    fn key(&self) -> (u32, i64) {
        (self.process, self.id)
    }
}

fn number(process: Option<Text>) -> u32 {
    process.map_or(u32::MAX, Text::id)
}

/// The launch of each row of the `gpu` table. Many rows can share one, and a row can have none.
pub(crate) struct Launches {
    call_of_row: RowRefs,
    /// For each call, whether any GPU work carries its id.
    has_work: Vec<bool>,
    /// How the clocks disagree, if they do.
    pub clock_mismatch: Option<String>,
}

impl Launches {
    pub(super) fn link(trace: &Trace) -> Self {
        let mut links =
            Self { call_of_row: RowRefs::default(), has_work: vec![false; trace.calls.len()], clock_mismatch: None };
        if trace.calls.is_empty() || trace.gpu.is_empty() {
            return links;
        }
        // Both tables are nearly in the order of their ids, so sorting is quick, and so is a search
        // from the previous find. A hash table would miss the cache on every row.
        let (mut work, mut has_processes) = (Vec::with_capacity(trace.gpu.len()), false);
        trace.gpu.each(|index, row| {
            has_processes |= row.process.is_some();
            if let Some(id) = row.correlation {
                work.push(Numbered { process: number(row.process), id, row: index as u32 });
            }
        });
        work.sort_by_key(Numbered::key);
        let (mut call_of_row, mut place) = (RowRefs::unset(trace.gpu.len()), 0);
        trace.calls.each(|index, call| {
            let Some(id) = call.correlation else { return };
            // Ids repeat between processes.
            let key = (number(call.process.filter(|_| has_processes)), id);
            place = partition_point_near(&work, place, |own| own.key() < key);
            if let Some(first) = work.get(place).filter(|first| first.key() == key).map(|first| first.row as usize) {
                links.has_work[index] = true;
                // Of nested calls with one id, the outer one is the launch.
                if call_of_row.get(first).is_none_or(|other| call.start_ns < trace.calls.row(other).start_ns) {
                    call_of_row.set(first, Some(index));
                }
            }
        });
        for pair in work.windows(2).filter(|pair| pair[0].key() == pair[1].key()) {
            call_of_row.set(pair[1].row as usize, call_of_row.get(pair[0].row as usize));
        }
        links.call_of_row = call_of_row;
        links.clock_mismatch = links.compare_clocks(trace);
        links
    }

    /// The row in `calls` that launched row `gpu_row` of `gpu`.
    #[inline]
    pub fn call_index(&self, gpu_row: usize) -> Option<usize> {
        self.call_of_row.get(gpu_row)
    }

    #[inline(always)]
    pub fn call(&self, trace: &Trace, gpu_row: usize) -> Option<CallRow> {
        Some(trace.calls.row(self.call_index(gpu_row)?))
    }

    pub fn has_any(&self) -> bool {
        self.call_of_row.has_any()
    }

    /// Whether any GPU work carries the id of this row of `calls`.
    pub fn has_work(&self, call_row: usize) -> bool {
        self.has_work[call_row]
    }

    fn compare_clocks(&self, trace: &Trace) -> Option<String> {
        let (mut linked, mut early, mut worst_lead_ns, mut shortest_wait_ns) = (0, 0, 0, i64::MAX);
        trace.gpu.each(|index, row| {
            let Some(call) = self.call(trace, index) else { return };
            let lead_ns = call.start_ns - row.start_ns;
            linked += 1;
            early += i64::from(lead_ns > CLOCK_TOLERANCE_NS);
            worst_lead_ns = worst_lead_ns.max(lead_ns);
            shortest_wait_ns = shortest_wait_ns.min(row.start_ns - call.end_ns);
        });
        let early_share = ratio(early, linked)?;
        if early_share > EARLY_SHARE {
            let lead = duration(worst_lead_ns as f64);
            return Some(format!("{} of the GPU work starts before its launch, by up to {lead}", percent(early_share)));
        }
        let wait = duration(shortest_wait_ns as f64);
        (shortest_wait_ns > IMPLAUSIBLE_WAIT_NS)
            .then(|| format!("all GPU work starts at least {wait} after its launch"))
    }
}
