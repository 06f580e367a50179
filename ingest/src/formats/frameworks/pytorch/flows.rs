//! Kineto's arrows from forward operators to their backward ones.

use super::Events;
use crate::json::Event;
use crate::tables::Text;
use crate::tables::schema::FlowRow;

/// One end of an arrow. In the order of its fields, each start is directly followed by its finish,
/// also where ids repeat between processes and captures.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct End {
    process: Option<Text>,
    id: i64,
    time_ns: i64,
    is_finish: bool,
    thread: Option<Text>,
}

impl End {
    pub fn retext(self, new_ids: &[Text]) -> Self {
        let new_id = |text: Text| new_ids[text.id() as usize];
        Self { process: self.process.map(new_id), thread: self.thread.map(new_id), ..self }
    }
}

impl<const DEPTH: u8> Events<DEPTH> {
    pub(super) fn flow_end(&mut self, event: &Event<'_>) {
        if let Some((id, time_ns)) = event.id().int().zip(event.ts().micros_as_ns()) {
            let (process, thread) = (self.text(event.pid()), self.text(event.tid()));
            self.flow_ends.push(End { process, id, time_ns, is_finish: event.ph().raw() == b"f", thread });
        }
    }

    /// An end without a partner says nothing: the other operator ran outside the capture.
    pub(super) fn pair_flows(&mut self) {
        let mut ends = std::mem::take(&mut self.flow_ends);
        ends.sort_unstable();
        for (from, to) in ends.iter().zip(ends.iter().skip(1)) {
            if (from.process, from.id) == (to.process, to.id) && !from.is_finish && to.is_finish {
                self.trace.push_flow(FlowRow {
                    process: from.process,
                    from_thread: from.thread,
                    from_ns: from.time_ns,
                    to_thread: to.thread,
                    to_ns: to.time_ns,
                });
            }
        }
    }
}
