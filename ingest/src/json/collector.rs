//! How a format takes in events.

use super::event::Event;

/// What a format keeps from a run of consecutive events. Runs are collected independently and
/// appended in file order; where they begin and end must make no difference to the result.
pub(crate) trait Collector: Default + Send {
    fn event(&mut self, event: &Event<'_>);
    fn append(&mut self, next: Self);
}
