//! Meta's MTIA, whose device events all have one category.

use super::Events;
use crate::json::Event;
use crate::tables::labels::{Api, GpuKind};

impl<const DEPTH: u8> Events<DEPTH> {
    pub(super) fn mtia_work(&mut self, event: &Event<'_>) -> Option<()> {
        match event.name().raw() {
            b"dma_request" => self.gpu_work(event, GpuKind::Copy),
            b"event_wait" | b"event_record" => self.not_work(event),
            _ => self.gpu_work(event, GpuKind::Kernel),
        }
    }

    /// What lies on the device's own submission queues is no call of the host's.
    pub(super) fn mtia_call(&mut self, event: &Event<'_>) -> Option<()> {
        if event.pid().id() == event.arg("device").id() { self.not_work(event) } else { self.call(event, Api::Runtime) }
    }
}
