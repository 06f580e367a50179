//! The reader of Chrome-style JSON traces, shared by every format that uses them.
//!
//! [`Document::open`] reads the members before the event array and surveys the first events, so
//! that a format can recognise the file. [`Document::read`] then streams the array through that
//! format's [`Collector`], a chunk per thread. No tree is built: an [`Event`] only points into
//! the chunk's bytes.

mod blocks;
mod chunks;
mod collector;
mod containers;
mod document;
mod event;
mod faults;

mod members;
mod recover;
mod run;
mod scan;
mod slices;
mod stencils;
mod stream;
#[cfg(test)]
mod tests;
mod typed;
mod value;

pub(crate) use collector::Collector;
pub(crate) use document::{ChromeJson, Document, Survey};
pub(crate) use event::Event;
pub(crate) use members::Members;
pub(crate) use slices::{Dialect, NoArgs, Phase, Slice, Slices};
pub(crate) use typed::{opens_with, read_typed};
pub(crate) use value::Value;
