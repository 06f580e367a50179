//! A study: labelled runs in, the figures and tables of an evaluation out.

mod conditions;
mod draft;
mod figures;
mod file;
mod folder;
mod labels;
mod measure;
mod paper;
mod pattern;
mod tables;
mod warnings;

pub use conditions::Conditions;
pub use draft::draft;
pub use figures::{StudyFigure, figures};
pub use file::StudyFile;
pub use folder::Folder;
pub use measure::measure;
pub use paper::paper;
pub use tables::{StudyTable, overview, rows, tables};
pub use warnings::warnings_of_runs;
