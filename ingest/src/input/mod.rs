//! Where inputs are, and their bytes. The readers of JSON, text and SQLite stand on this.

mod bytes;
mod location;

mod mapped;
mod names;
mod scratch;

pub(crate) use bytes::{Binary, Input, Remainder, SeekableFile};
pub use location::Location;
pub(crate) use location::Origin;
pub(crate) use mapped::Mapped;
pub use names::shareable_names;
pub use scratch::{Scratch, remove_scratch_and};
