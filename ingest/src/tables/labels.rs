//! The closed sets of words that tables use. Arrow holds each as a dictionary of its labels.

use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, StringArray, UInt8Array};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use serde::{Deserialize, Serialize};

use super::cell::{Scalar, read_dictionary};
use super::text::Interner;

/// Declares an enum with a label for each variant. The first variant is the default.
macro_rules! labels {
    ($(
        $(#[doc = $doc:literal])+
        $Name:ident { $($(#[doc = $variant_doc:literal])+ $Variant:ident = $label:literal,)+ }
    )*) => {$(
        $(#[doc = $doc])+
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[repr(u8)]
        #[non_exhaustive]
        pub enum $Name { $($(#[doc = $variant_doc])+ $Variant,)+ }

        impl $Name {
            /// Every variant, indexed by its discriminant.
            pub const ALL: &[Self] = &[$(Self::$Variant,)+];

            /// The word used in exports and JSON output.
            pub fn label(self) -> &'static str {
                match self { $(Self::$Variant => $label,)+ }
            }
        }

        impl Default for $Name {
            // Or else each read of a row keeps this call, even if the field is unused.
            #[inline(always)]
            fn default() -> Self {
                Self::ALL[0]
            }
        }

        impl Scalar for $Name {
            type Native = u8;
            const LABELS: &[&str] = &[$($label,)+];

            fn data_type() -> DataType {
                DataType::Dictionary(Box::new(DataType::UInt8), Box::new(DataType::Utf8))
            }
            #[inline(always)]
            fn encode(self) -> i64 {
                self as i64
            }
            #[inline(always)]
            fn decode(number: i64) -> Self {
                Self::ALL.get(number as usize).copied().unwrap_or_default()
            }
            #[inline(always)]
            fn native(number: i64) -> u8 {
                number as u8
            }
            fn array(values: ScalarBuffer<u8>, nulls: Option<NullBuffer>, _: &ArrayRef) -> ArrayRef {
                let labels = Arc::new(StringArray::from_iter_values(Self::LABELS));
                Arc::new(DictionaryArray::new(UInt8Array::new(values, nulls), labels))
            }
            fn read(array: &ArrayRef, _: &mut Interner) -> Option<Vec<i64>> {
                read_dictionary(array, |label| Some(Self::LABELS.iter().position(|&known| known == label)? as i64))
            }
        }
    )*};
}

labels! {
    /// What an input can say about time.
    SourceKind {
        /// Events with true start and end times.
        Timeline = "timeline",
        /// Kernels replayed to read counters: durations hold, gaps and overlap do not.
        MetricRun = "metric_run",
        /// Counts and totals by name, without times.
        Summary = "summary",
        /// Facts beside the timeline: a sampler log, a training log or a memory dump.
        Auxiliary = "auxiliary",
    }

    /// What a GPU did.
    GpuKind {
        /// One kernel.
        Kernel = "kernel",
        /// One memory copy.
        Copy = "copy",
        /// One memory fill.
        Memset = "memset",
        /// One graph launch whose nodes were not traced.
        Graph = "graph",
        /// Unified-memory pages moved on demand, as nvprof lists them: in `totals` only, and
        /// neither a copy nor busy time.
        Migration = "migration",
    }

    /// Which way a copy went. A CUDA array counts as device memory.
    CopyDirection {
        /// From the host to a GPU.
        HostToDevice = "HtoD",
        /// From a GPU to the host.
        DeviceToHost = "DtoH",
        /// Within one GPU.
        DeviceToDevice = "DtoD",
        /// Within the host.
        HostToHost = "HtoH",
        /// From one GPU to another.
        PeerToPeer = "PtoP",
    }

    /// The memory at one end of a copy.
    MemoryKind {
        /// Ordinary host memory, which the driver must stage.
        Pageable = "pageable",
        /// Page-locked host memory.
        Pinned = "pinned",
        /// Host memory, not known to be pageable or pinned.
        Host = "host",
        /// GPU memory.
        Device = "device",
        /// A CUDA array.
        Array = "array",
        /// Unified memory.
        Managed = "managed",
    }

    /// Which API a call belongs to.
    Api {
        /// The CUDA or HIP runtime.
        Runtime = "runtime",
        /// The CUDA driver.
        Driver = "driver",
    }

    /// What a host interval stands for.
    RangeKind {
        /// A range that the program marked: NVTX, `record_function` and the like.
        Annotation = "annotation",
        /// A framework operator.
        Operator = "operator",
        /// One training or inference step.
        Step = "step",
        /// A Python function call.
        PythonFrame = "python_frame",
    }

    /// Who waits for what.
    WaitKind {
        /// A stream waits until an event is reached.
        StreamForEvent = "stream_for_event",
        /// The host waits until an event is reached, or only asks whether it is: the call's name tells.
        HostForEvent = "host_for_event",
        /// The host waits until a stream is empty.
        HostForStream = "host_for_stream",
        /// The host waits until all streams of a GPU are empty.
        HostForDevice = "host_for_device",
        /// No wait, but the place in a stream that waits for an event refer to.
        EventRecord = "event_record",
    }

    /// What a block of memory is used for.
    MemoryCategory {
        /// Anything that fits no other category, or cannot be told.
        Other = "other",
        /// Model parameters.
        Weights = "weights",
        /// Gradients of parameters.
        Gradients = "gradients",
        /// Layer outputs kept for the backward pass.
        Activations = "activations",
        /// Momentum and other optimizer tensors.
        OptimizerState = "optimizer_state",
        /// Temporaries of one operator.
        Workspace = "workspace",
        /// Batches and labels.
        Inputs = "inputs",
    }

    /// What a sample measures.
    Quantity {
        /// CPU time used during the sample's interval, in nanoseconds.
        CpuTimeNs = "cpu_time_ns",
        /// Resident host memory.
        ResidentBytes = "resident_bytes",
        /// The driver's share of time in which a kernel ran, 0 to 1.
        GpuLoad = "gpu_load",
        /// GPU memory in use, by all processes.
        GpuMemoryBytes = "gpu_memory_bytes",
        /// Power drawn by a GPU.
        PowerWatts = "power_watts",
        /// The clock of a GPU's multiprocessors.
        SmClockMhz = "sm_clock_mhz",
        /// The clock of a GPU's memory.
        MemoryClockMhz = "memory_clock_mhz",
        /// Activity of the FP32 units, 0 to 1.
        Fp32Activity = "fp32_activity",
        /// Activity of the FP16 units, 0 to 1.
        Fp16Activity = "fp16_activity",
        /// Activity of the tensor cores, 0 to 1.
        TensorActivity = "tensor_activity",
        /// Throughput as the program logged it.
        SamplesPerSecond = "samples_per_s",
        /// A logged measure of model quality; the sample's name says which.
        Accuracy = "accuracy",
        /// A logged loss.
        Loss = "loss",
    }

    /// How much a diagnostic matters.
    Severity {
        /// Something was left out on purpose, and no figure is in doubt.
        Note = "note",
        /// A figure may be incomplete.
        Warning = "warning",
        /// The file is damaged, and was read in part or after a repair.
        Repair = "repair",
    }
}
