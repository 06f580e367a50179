//! Joins GPU work to the API call that launched it.

use kernscope_ingest::{CallRow, Trace};

use crate::search::partition_point_near;
use crate::units::{duration, percent, ratio};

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

const NO_CALL: u32 = u32::MAX;

/// The launch of each row of the `gpu` table. Many rows can share one, and a row can have none.
pub(crate) struct Launches {
    call_of_row: Vec<u32>,
    /// For each call, whether any GPU work carries its id.
    has_work: Vec<bool>,
    /// How the clocks disagree, if they do.
    pub clock_mismatch: Option<String>,
}

impl Launches {
    pub fn link(trace: &Trace) -> Self {
        let mut links =
            Self { call_of_row: Vec::new(), has_work: vec![false; trace.calls.len()], clock_mismatch: None };
        if trace.calls.is_empty() || trace.gpu.is_empty() {
            return links;
        }
        // Ids repeat between processes.
        let has_processes = trace.gpu.rows().any(|row| row.process.is_some());
        let key_of = |&call: &u32| {
            let call = trace.calls.row(call as usize);
            (call.process.filter(|_| has_processes), call.correlation)
        };
        // Both tables are nearly in the order of their ids, so sorting is quick, and so is a search
        // from the previous find. A hash table would miss the cache on every row.
        let mut calls: Vec<u32> = (0..trace.calls.len() as u32).collect();
        calls.sort_by_key(key_of);
        let mut place = 0;
        links.call_of_row.reserve(trace.gpu.len());
        for row in trace.gpu.rows() {
            let (key, mut launch) = ((row.process, row.correlation), NO_CALL);
            if row.correlation.is_some() {
                place = partition_point_near(&calls, place, |call| key_of(call) < key);
                if let Some(first) = calls.get(place).filter(|call| key_of(call) == key) {
                    if !links.has_work[*first as usize] {
                        let count = calls[place..].iter().take_while(|call| key_of(call) == key).count();
                        let same_id = &mut calls[place..place + count];
                        // Of nested calls with one id, the outer one is the launch.
                        same_id.sort_by_key(|&call| trace.calls.row(call as usize).start_ns);
                        same_id.iter().for_each(|&call| links.has_work[call as usize] = true);
                    }
                    launch = calls[place];
                }
            }
            links.call_of_row.push(launch);
        }
        links.clock_mismatch = links.compare_clocks(trace);
        links
    }

    /// The row in `calls` that launched row `gpu_row` of `gpu`.
    #[inline]
    pub fn call_index(&self, gpu_row: usize) -> Option<usize> {
        self.call_of_row.get(gpu_row).filter(|&&call| call != NO_CALL).map(|&call| call as usize)
    }

    #[inline(always)]
    pub fn call(&self, trace: &Trace, gpu_row: usize) -> Option<CallRow> {
        self.call_index(gpu_row).map(|call| trace.calls.row(call))
    }

    /// Whether any GPU work carries the id of this row of `calls`.
    pub fn has_work(&self, call_row: usize) -> bool {
        self.has_work[call_row]
    }

    fn compare_clocks(&self, trace: &Trace) -> Option<String> {
        let (mut linked, mut early, mut worst_lead_ns, mut shortest_wait_ns) = (0, 0, 0, i64::MAX);
        for (index, row) in trace.gpu.rows().enumerate() {
            let Some(call) = self.call(trace, index) else { continue };
            let lead_ns = call.start_ns - row.start_ns;
            linked += 1;
            early += i64::from(lead_ns > CLOCK_TOLERANCE_NS);
            worst_lead_ns = worst_lead_ns.max(lead_ns);
            shortest_wait_ns = shortest_wait_ns.min(row.start_ns - call.end_ns);
        }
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
