//! What a capture ran, in enough detail to tell it from another program.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use kernscope_ingest::{GpuKind, Text, Trace};
use serde::{Deserialize, Serialize};

use crate::base::names::family;

/// These hold nearly all of any program's time.
const MOST_KERNELS: usize = 200;
/// Two programs share less of their time than this, through a framework's generic kernels.
const MIN_SHARED: f64 = 0.5;

/// The time of the longest kernels, by a hash of their family.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Program(BTreeMap<u64, f64>);

pub(super) fn hash_of(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// The launches and the time of each kernel that ran.
pub(super) fn kernel_totals(trace: &Trace) -> Vec<(&str, i64, i64)> {
    let mut totals = vec![(0, 0); trace.text_count()];
    trace.gpu.each(|_, row| {
        if row.kind == GpuKind::Kernel {
            let (count, total_ns) = &mut totals[row.name.id() as usize];
            (*count, *total_ns) = (*count + 1, *total_ns + (row.end_ns - row.start_ns));
        }
    });
    let ran = totals.into_iter().zip(0..).filter(|((count, _), _)| *count > 0);
    ran.map(|((count, total_ns), id)| (trace.text(Text::from_id(id)), count, total_ns)).collect()
}

impl Program {
    pub fn of(mut kernels: Vec<(&str, i64, i64)>) -> Self {
        kernels.sort_unstable_by_key(|&(name, _, total_ns)| (-total_ns, name));
        let mut program = Self::default();
        for (name, _, total_ns) in kernels.into_iter().take(MOST_KERNELS) {
            *program.0.entry(hash_of(family(name))).or_default() += total_ns as f64;
        }
        program
    }

    pub fn add(&mut self, other: &Program) {
        other.0.iter().for_each(|(&family, ns)| *self.0.entry(family).or_default() += ns);
    }

    /// Whether both ran kernels, and each spent most of its time in some that the other never ran.
    pub fn differs_from(&self, other: &Program) -> bool {
        let is_mostly_own = |ours: &Self, theirs: &Self| {
            let shared_ns: f64 =
                ours.0.iter().filter(|(family, _)| theirs.0.contains_key(family)).map(|(_, ns)| ns).sum();
            shared_ns < MIN_SHARED * ours.0.values().sum::<f64>()
        };
        is_mostly_own(self, other) && is_mostly_own(other, self)
    }
}
