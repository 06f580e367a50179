//! The export's processes, and which GPU each means by a device number.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::process_id;
use crate::sqlite::Database;
use crate::tables::builder::TraceBuilder;
use crate::tables::error::Failure;
use crate::tables::schema::ProcessRow;

#[derive(Default)]
pub(super) struct Workers {
    /// By process and its own number for a GPU, which `CUDA_VISIBLE_DEVICES` changes. Exports have it from 2025 on.
    gpus: HashMap<(i64, i32), i32>,
    ranks: HashMap<i64, i64>,
    /// The processes that have GPU work.
    pub busy: BTreeSet<i64>,
}

impl Workers {
    pub fn read(database: &Database) -> Result<Self, Failure> {
        let mut workers = Self::default();
        database.scan("TARGET_INFO_CUDA_DEVICE", ["pid", "cudaId", "gpuId"], |[process, own_number, gpu]| {
            workers.gpus.extend(process.int().zip(own_number.int()).zip(gpu.int()));
        })?;
        database.scan("MPI_RANKS", ["globalTid", "rank"], |[thread, rank]| {
            workers.ranks.extend(thread.int().map(process_id).zip(rank.int().filter(|&rank| rank >= 0)));
        })?;
        Ok(workers)
    }

    /// The machine's number for a GPU.
    pub fn gpu(&self, process: Option<i64>, own_number: i32) -> i32 {
        process.and_then(|process| self.gpus.get(&(process, own_number))).copied().unwrap_or(own_number)
    }

    /// Whether it has GPU work, or no process has.
    pub fn may_be_worker(&self, process: i64) -> bool {
        self.busy.is_empty() || self.busy.contains(&process)
    }

    pub fn store(&self, trace: &mut TraceBuilder) {
        for process in &self.busy {
            let rank = self.ranks.get(process).copied();
            if self.busy.len() == 1 {
                trace.source.rank = rank;
            } else {
                trace.processes.push(ProcessRow {
                    process: trace.texts.intern_number(*process),
                    rank,
                    batch_group: None,
                });
            }
        }
    }
}
