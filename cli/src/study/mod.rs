//! A study: labelled runs in, the figures and tables of an evaluation out.

mod conditions;
mod draft;
mod figures;
mod file;
mod labels;
mod measure;
mod paper;
mod pattern;
mod tables;

pub use conditions::Conditions;
pub use draft::draft;
pub use figures::{StudyFigure, figures};
pub use file::StudyFile;
pub use measure::{Run, measure};
pub use paper::paper;
pub use tables::{StudyTable, overview, rows, tables};
