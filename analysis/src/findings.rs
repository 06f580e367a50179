//! The verdict: what holds a run back, by the time at stake, with evidence and one thing to try.

use kernscope_ingest::{GpuKind, MemoryKind};
use serde::{Deserialize, Serialize};

use crate::devices::{Activity, DeviceUse};
use crate::flops::names_tensor_cores;
use crate::idle::{Cause, Gaps, Host};
use crate::intervals::{IntervalSet, Span};
use crate::launches::CallRole;
use crate::names::KernelClass;
use crate::ranks::RankReport;
use crate::scope::Scope;
use crate::source::SourceInfo;
use crate::units::{count, duration, ratio};

const MAX_FINDINGS: usize = 5;
/// A cause with less of the time than this is not worth a line.
const MIN_SHARE: f64 = 0.05;
/// Every eager program loses some time between kernels, and every distributed one to communication.
const MIN_COMMON_SHARE: f64 = 0.1;
/// A longer gap is a stall in the host's code, not the cost of launching.
const LAUNCH_GAP_NS: i64 = 1_000_000;
/// Tensor cores promise 8 times the FP32 rate or more; real layers gain about this.
const TENSOR_CORE_SPEEDUP: i64 = 2;
const FIRST_TENSOR_CORE_GENERATION: i32 = 7;

/// One thing that holds the run back.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name, such as `input_bound`.
    pub code: &'static str,
    /// The same, for people.
    pub title: &'static str,
    /// The time that fixing it could save at most, as a mean of the GPUs.
    pub at_stake_ns: i64,
    /// That time over the steady steps' time, or else over the window.
    pub share: f64,
    /// What was measured.
    pub evidence: String,
    /// One thing to try.
    pub advice: &'static str,
}

/// What one GPU lost time to; or a host without one, which can only wait for input.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Losses {
    has_gpu: bool,
    window_ns: i64,
    input_ns: i64,
    launch_ns: i64,
    launch_gaps: i64,
    stall_ns: i64,
    stall_gaps: i64,
    drained_ns: i64,
    drained_gaps: i64,
    allocation_ns: i64,
    pageable_ns: i64,
    communication_ns: i64,
    without_tensor_cores_ns: i64,
}

/// Whether a matrix product or a convolution is one of the libraries' plain FP32 kernels.
fn is_plain_fp32(kernel: &str) -> bool {
    let is_fp32 = ["sgemm", "scudnn", "simt", "ffma", "_engine<float"].iter().any(|word| kernel.contains(word));
    is_fp32
        && !names_tensor_cores(kernel)
        && matches!(KernelClass::of(kernel), KernelClass::Gemm | KernelClass::Convolution)
}

impl Losses {
    pub(crate) fn of(scope: &Scope<'_>, window: Option<Span>) -> Vec<Self> {
        let Some(window) = window.filter(|window| window.length_ns() > 0) else { return Vec::new() };
        if scope.activity().is_empty() {
            let input_ns = scope.input_waits().map_or(0, |waits| waits.length_within_ns(window));
            return vec![Self { window_ns: window.length_ns(), input_ns, ..Self::default() }];
        }
        let (host, role) = (Host::of_waits(scope), scope.by_name(CallRole::of));
        let waits = scope.trace.calls.rows().filter(|call| role(call.name) == CallRole::Synchronisation);
        let synchronising: IntervalSet = waits.map(|call| Span::new(call.start_ns, call.end_ns)).collect();
        let devices = scope.activity().iter().filter(|(_, activity)| activity.ran_kernel);
        let losses = |(&device, activity)| {
            let mut losses = Self::while_busy(scope, device, activity, window);
            losses.add_gaps(&Gaps::of(scope, device), &host, &synchronising, window);
            losses
        };
        devices.map(losses).collect()
    }

    fn while_busy(scope: &Scope<'_>, device: i32, activity: &Activity, window: Span) -> Self {
        let rows = scope.trace.gpu.rows().filter(|row| row.device == device);
        let pageable = rows.clone().filter(|row| {
            row.kind == GpuKind::Copy
                && [row.source_memory, row.destination_memory].contains(&Some(MemoryKind::Pageable))
        });
        let pageable: IntervalSet = pageable.map(|row| Span::new(row.start_ns, row.end_ns)).collect();
        let generation = scope.trace.devices.rows().find(|row| row.device == device).and_then(|row| row.compute_major);
        let is_plain =
            scope.by_name(|kernel| generation >= Some(FIRST_TENSOR_CORE_GENERATION) && is_plain_fp32(kernel));
        let plain: IntervalSet =
            rows.filter(|row| is_plain(row.name)).map(|row| Span::new(row.start_ns, row.end_ns)).collect();
        Self {
            has_gpu: true,
            window_ns: window.length_ns(),
            pageable_ns: pageable.without(&activity.kernels).length_within_ns(window),
            communication_ns: DeviceUse::measure(device, activity, window).exposed_communication_ns,
            without_tensor_cores_ns: plain.length_within_ns(window),
            ..Self::default()
        }
    }

    fn add_gaps(&mut self, gaps: &Gaps, host: &Host<'_>, synchronising: &IntervalSet, window: Span) {
        for gap in gaps.within(window) {
            let mut host_ns = 0;
            host.explain(gap, |span, cause| match cause {
                Cause::Input(_) => self.input_ns += span.length_ns(),
                Cause::Allocation(_) => self.allocation_ns += span.length_ns(),
                Cause::Dependency | Cause::Unknown => {}
                _ => host_ns += span.length_ns(),
            });
            // A synchronisation that was waiting as the GPU ran dry kept the host from queueing more.
            let (sum_ns, gap_count) = match host_ns {
                0 => continue,
                LAUNCH_GAP_NS.. => (&mut self.stall_ns, &mut self.stall_gaps),
                _ if synchronising.contains(gap.idle_since_ns) => (&mut self.drained_ns, &mut self.drained_gaps),
                _ => (&mut self.launch_ns, &mut self.launch_gaps),
            };
            (*sum_ns, *gap_count) = (*sum_ns + host_ns, *gap_count + 1);
        }
    }
}

pub(crate) fn rank(losses: &[Losses], ranks: &RankReport, sources: &[SourceInfo]) -> Vec<Finding> {
    let has_gpu = losses.iter().any(|losses| losses.has_gpu);
    let losses: Vec<&Losses> = losses.iter().filter(|losses| losses.has_gpu == has_gpu).collect();
    let mean = |part: fn(&Losses) -> i64| {
        (losses.iter().map(|losses| i128::from(part(losses))).sum::<i128>() / losses.len().max(1) as i128) as i64
    };
    let window_ns = mean(|losses| losses.window_ns);
    let time = |ns: i64| duration(ns as f64);
    let of_window = |ns: i64| format!("{} of {}", time(ns), time(window_ns));
    let mut findings = Vec::new();
    let mut consider = |code, title, at_stake_ns, min_share, evidence, advice| {
        let share = ratio(at_stake_ns, window_ns).filter(|&share| share >= min_share);
        findings.extend(share.map(|share| Finding { code, title, at_stake_ns, share, evidence, advice }));
    };

    let ns = mean(|losses| losses.input_ns);
    let who = if has_gpu { "The GPU was idle" } else { "The program waited" };
    let evidence = format!("{who} for {} while the data loader fetched batches.", of_window(ns));
    consider("input_bound", "Input pipeline", ns, MIN_SHARE, evidence, "Give the loader more workers (num_workers).");

    let (ns, gaps) = (mean(|losses| losses.launch_ns), count(mean(|losses| losses.launch_gaps)));
    let evidence = format!("The GPU waited {} for the host to launch work, in {gaps} short gaps.", of_window(ns));
    consider(
        "launch_bound",
        "Launch-bound",
        ns,
        MIN_COMMON_SHARE,
        evidence,
        "Launch fewer, larger kernels: a larger batch, torch.compile or CUDA graphs.",
    );

    let (ns, gaps) = (mean(|losses| losses.stall_ns), count(mean(|losses| losses.stall_gaps)));
    let evidence =
        format!("Host code kept the GPU idle for {}, in gaps of a millisecond or more ({gaps}).", of_window(ns));
    consider(
        "host_stall",
        "Host stalls",
        ns,
        MIN_COMMON_SHARE,
        evidence,
        "Run `kernscope idle` to see what ran in the longest gaps, and move it off the training thread.",
    );

    let (ns, gaps) = (mean(|losses| losses.drained_ns), count(mean(|losses| losses.drained_gaps)));
    let evidence =
        format!("The GPU was idle for {} just after synchronisations ({gaps}) had emptied its queue.", of_window(ns));
    consider(
        "synchronisation",
        "Synchronisation",
        ns,
        MIN_SHARE,
        evidence,
        "Keep .item(), .cpu() and printing of tensors out of most steps.",
    );

    let ns = mean(|losses| losses.allocation_ns);
    let evidence = format!("The GPU was idle for {} while the host allocated or freed memory.", of_window(ns));
    consider(
        "allocation",
        "Allocation",
        ns,
        MIN_SHARE,
        evidence,
        "Reuse buffers, and do not empty the allocator's cache in the loop.",
    );

    let ns = mean(|losses| losses.pageable_ns);
    let evidence = format!("Copies to or from pageable memory took {} with no kernel running.", of_window(ns));
    consider(
        "pageable_copies",
        "Pageable copies",
        ns,
        MIN_SHARE,
        evidence,
        "Pin the host memory (pin_memory=True), and copy with non_blocking=True.",
    );

    let mut communication_ns = mean(|losses| losses.communication_ns);
    let others = ranks.ranks.iter().filter(|rank| rank.caused_wait_ns.is_some()).count().saturating_sub(1) as i64;
    if let Some(late) = ranks.ranks.iter().find(|rank| rank.straggler) {
        let each_ns = late.caused_wait_ns.unwrap_or(0) / others.max(1);
        let name = late.rank.map_or_else(
            || format!("{} GPU {}", sources[late.source].label(), late.device.unwrap_or(0)),
            |rank| format!("rank {rank}"),
        );
        let evidence = format!(
            "The others waited {} each for {name}, which came last to {} of {} collectives.",
            time(each_ns),
            late.times_last,
            late.matched_collectives
        );
        // Waiting that compute hides costs nothing, and what is exposed must not be counted twice.
        let at_stake_ns = each_ns.min(communication_ns * (others + 1) / others.max(1));
        consider(
            "straggler",
            "Straggler",
            at_stake_ns,
            MIN_SHARE,
            evidence,
            "Run `kernscope ranks`, and check that rank's share of the data and its GPU's clocks.",
        );
        communication_ns -= at_stake_ns * others / (others + 1);
    }
    let evidence = format!("Only communication kernels ran for {}.", of_window(mean(|losses| losses.communication_ns)));
    consider(
        "exposed_communication",
        "Exposed communication",
        communication_ns,
        MIN_COMMON_SHARE,
        evidence,
        "Overlap it with compute, or communicate less often by accumulating gradients.",
    );

    let ns = mean(|losses| losses.without_tensor_cores_ns);
    let evidence = format!(
        "Plain FP32 matrix and convolution kernels ran for {}; tensor cores would save an estimated half.",
        of_window(ns)
    );
    consider(
        "no_tensor_cores",
        "No tensor cores",
        ns - ns / TENSOR_CORE_SPEEDUP,
        MIN_COMMON_SHARE,
        evidence,
        "Train in mixed precision (torch.autocast).",
    );

    findings.sort_by_key(|finding| -finding.at_stake_ns);
    findings.truncate(MAX_FINDINGS);
    findings
}
