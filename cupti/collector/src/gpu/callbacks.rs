//! What CUPTI calls, on its own threads and on the program's.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::Ordering;

use cupti_sys::*;
use kernscope_recording::{ProblemKind, now_ns};

use super::Tracer;
use super::buffers::BUFFER_BYTES;
use crate::process::Process;
use crate::{guarded, lock};

type Subscription = (CUpti_CallbackDomain, CUpti_CallbackId);

const DEVICE_RESET: Subscription = (CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_CUDA_DEVICE_RESET);
const FATAL_ERROR: Subscription = (CUPTI_CB_DOMAIN_STATE, CUPTI_CBID_STATE_FATAL_ERROR);
const STREAM_SYNCHRONIZED: Subscription = (CUPTI_CB_DOMAIN_SYNCHRONIZE, CUPTI_CBID_SYNCHRONIZE_STREAM_SYNCHRONIZED);
const CONTEXT_SYNCHRONIZED: Subscription = (CUPTI_CB_DOMAIN_SYNCHRONIZE, CUPTI_CBID_SYNCHRONIZE_CONTEXT_SYNCHRONIZED);
const RUNTIME_START: Subscription = (CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_CUDA_PROFILER_START);
const RUNTIME_STOP: Subscription = (CUPTI_CB_DOMAIN_RUNTIME_API, CUPTI_RUNTIME_TRACE_CBID_CUDA_PROFILER_STOP);
const DRIVER_START: Subscription = (CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_CU_PROFILER_START);
const DRIVER_STOP: Subscription = (CUPTI_CB_DOMAIN_DRIVER_API, CUPTI_DRIVER_TRACE_CBID_CU_PROFILER_STOP);

/// No launch is hooked: that is where injected profilers lose most of a program's speed.
pub const ALWAYS: [Subscription; 4] = [DEVICE_RESET, FATAL_ERROR, STREAM_SYNCHRONIZED, CONTEXT_SYNCHRONIZED];
pub const PROFILER_API: [Subscription; 4] = [RUNTIME_START, RUNTIME_STOP, DRIVER_START, DRIVER_STOP];

/// Does nothing in a forked child, which inherits CUPTI's hooks but not the session.
fn with_tracer<T>(work: impl FnOnce(&Process, &Tracer) -> T) -> Option<T> {
    let tracer = Process::existing()?.tracer()?;
    guarded(None, |process| Some(work(process, tracer)))
}

pub extern "C" fn read_clock() -> u64 {
    now_ns()
}

pub unsafe extern "C" fn lend_buffer(buffer: *mut *mut u8, size: *mut usize, max_records: *mut usize) {
    let lent = with_tracer(|_, tracer| tracer.buffers.lend()).flatten();
    // SAFETY: CUPTI passes three writable pointers. Null declines; 0 records means no limit.
    unsafe {
        *buffer = lent.unwrap_or(ptr::null_mut());
        *size = lent.map_or(0, |_| BUFFER_BYTES);
        *max_records = 0;
    }
}

/// Translates at once, because the names that records point to may not outlive this call.
pub unsafe extern "C" fn read_buffer(context: CUcontext, stream: u32, buffer: *mut u8, _: usize, valid_bytes: usize) {
    with_tracer(|process, tracer| {
        tracer.records_are_owed.store(false, Ordering::Relaxed);
        if !buffer.is_null() && valid_bytes > 0 {
            // SAFETY: CUPTI has filled that much of the buffer with records.
            unsafe { lock(&tracer.translator).translate(tracer, buffer, valid_bytes, &process.outbox) };
        }
        tracer.buffers.take_back(buffer);
        tracer.count_dropped(context, stream, &process.outbox);
    });
}

pub unsafe extern "C" fn on_call(
    _: *mut c_void,
    domain: CUpti_CallbackDomain,
    id: CUpti_CallbackId,
    data: *const c_void,
) {
    // SAFETY: used only for the API domains, whose data are a `CUpti_CallbackData`.
    let is_entering = || unsafe { (*data.cast::<CUpti_CallbackData>()).callbackSite } == CUPTI_API_ENTER;
    with_tracer(|process, tracer| match (domain, id) {
        STREAM_SYNCHRONIZED | CONTEXT_SYNCHRONIZED if process.capture.epoch() != 0 => {
            tracer.records_are_owed.store(true, Ordering::Relaxed);
        }
        _ if data.is_null() => {}
        // The exit too, since the call that starts CUDA is already under way when we subscribe.
        RUNTIME_START | DRIVER_START => process.capture.set_profiling(process, true),
        RUNTIME_STOP | DRIVER_STOP => process.capture.set_profiling(process, false),
        // The timestamps that are still on the device go with its context.
        DEVICE_RESET if is_entering() => {
            tracer.flush();
        }
        FATAL_ERROR => {
            // SAFETY: this domain's data start with the result.
            let result = unsafe { *data.cast::<CUptiResult>() };
            let detail = format!("CUPTI stopped with {}", tracer.cupti.describe(result));
            process.outbox.report(ProblemKind::CuptiError, 1, detail);
        }
        _ => {}
    });
}
