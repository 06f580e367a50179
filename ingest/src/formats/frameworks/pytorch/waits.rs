//! Kineto's `cuda_sync` and `cuda_event` records.

use super::Events;
use super::gpu::lane_number;
use crate::formats::common::cuda::cupti_id;
use crate::json::Event;
use crate::tables::labels::WaitKind;
use crate::tables::schema::WaitRow;

impl<const DEPTH: u8> Events<DEPTH> {
    pub(super) fn wait(&mut self, event: &Event<'_>) {
        let Some(kind) = kind_of(event) else { return };
        let id = |key| cupti_id(event.arg(key).int());
        let lane = self.text(event.pid());
        self.lanes.note_gpu(lane, event);
        self.trace.push_wait(WaitRow {
            kind,
            device: event.arg("device").int().or_else(|| lane_number(event.pid())).filter(|&device| device >= 0),
            process: lane,
            stream: id("stream"),
            time_ns: event.ts().micros_as_ns(),
            correlation: id("correlation").filter(|&id| id != 0),
            event: id("wait_on_cuda_event_id").or_else(|| id("event_id")),
            awaited_stream: id("wait_on_stream"),
            record_correlation: id("wait_on_cuda_event_record_corr_id"),
        });
    }
}

fn kind_of(event: &Event<'_>) -> Option<WaitKind> {
    if event.cat().raw() == b"cuda_event" {
        return Some(WaitKind::EventRecord);
    }
    [event.arg("cuda_sync_kind"), event.name()].into_iter().find_map(|name| match name.raw() {
        b"Stream Wait Event" => Some(WaitKind::StreamForEvent),
        b"Event Sync" => Some(WaitKind::HostForEvent),
        b"Stream Sync" => Some(WaitKind::HostForStream),
        b"Context Sync" => Some(WaitKind::HostForDevice),
        _ => None,
    })
}
