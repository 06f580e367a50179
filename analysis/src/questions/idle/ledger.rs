//! The time of a gap by cause. Many GPUs can be idle through the same host events, which are then added up only once.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

use super::causes::{Blame, Cause, Gap, Host, Threads};
use crate::base::intervals::Span;
use crate::run::scope::Scope;

/// With no more GPUs than this, going through the host's events for each is quicker.
const FEW_GPUS: usize = 16;
/// The host events in one of the smallest blocks, on average.
const EVENTS_PER_BLOCK: usize = 8;

type Totals = Rc<BTreeMap<Cause, i64>>;

pub(crate) struct Ledger<'s, 'a> {
    host: &'s Host<'s, 'a>,
    /// The length of the smallest block, a power of two; `None` with few GPUs.
    block_ns: Option<i64>,
    /// Each block is such a length times a power of two, and begins at a multiple of its length.
    blocks: RefCell<HashMap<(Threads, Span), Totals>>,
}

impl<'s, 'a> Ledger<'s, 'a> {
    pub fn new(scope: &'s Scope<'a>, host: &'s Host<'s, 'a>) -> Self {
        let blocks = ((scope.trace.ranges.len() + scope.trace.calls.len()) / EVENTS_PER_BLOCK).max(1) as i64;
        let window = scope.gpu_span.filter(|_| scope.work_by_device().len() > FEW_GPUS);
        let block_ns = window.map(|window| 1 << (window.length_ns() / blocks).max(1).ilog2());
        Self { host, block_ns, blocks: RefCell::default() }
    }

    /// Visits times that add up to the gap's. A cause may come several times.
    pub fn add_up(&self, gap: Gap, mut visit: impl FnMut(Cause, i64)) {
        self.host.divide(gap, |span, blame| match blame {
            Blame::Known(cause) => visit(cause, span.length_ns()),
            Blame::Threads(threads) => self.add_host(span, threads, &mut visit),
        })
    }

    fn add_host(&self, span: Span, threads: Threads, visit: &mut impl FnMut(Cause, i64)) {
        let Some(least_ns) = self.block_ns else { return self.add_events(span, threads, visit) };
        let mut from_ns = span.start_ns;
        while from_ns < span.end_ns {
            let length_ns = 1 << from_ns.trailing_zeros().min(span.end_ns.saturating_sub(from_ns).ilog2());
            let until_ns = if length_ns >= least_ns {
                let block = self.block(Span::new(from_ns, from_ns + length_ns), threads);
                block.iter().for_each(|(&cause, &ns)| visit(cause, ns));
                from_ns + length_ns
            } else {
                let until_ns = from_ns.saturating_add(least_ns - from_ns.rem_euclid(least_ns)).min(span.end_ns);
                self.add_events(Span::new(from_ns, until_ns), threads, visit);
                until_ns
            };
            from_ns = until_ns;
        }
    }

    fn add_events(&self, span: Span, threads: Threads, visit: &mut impl FnMut(Cause, i64)) {
        self.host.attribute(span, threads, &mut |piece, cause| visit(cause, piece.length_ns()))
    }

    fn block(&self, span: Span, threads: Threads) -> Totals {
        let add_up = || {
            let mut totals = BTreeMap::new();
            self.add_events(span, threads, &mut |cause, ns| *totals.entry(cause).or_default() += ns);
            Rc::new(totals)
        };
        self.blocks.borrow_mut().entry((threads, span)).or_insert_with(add_up).clone()
    }
}
