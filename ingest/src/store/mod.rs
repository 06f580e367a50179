//! The store: a trace as a folder with one Parquet file for each table, and a manifest.
//!
//! Adding a table or a nullable column keeps the version, and an older store reads as empty or
//! null there. Any other change raises it.

mod read;
mod table_file;
#[cfg(test)]
mod tests;
mod write;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::error::Failure;
pub(crate) use read::read;
pub use write::write_store;

const VERSION: u64 = 1;
const MANIFEST_NAME: &str = "kernscope-store.json";

#[derive(Serialize, Deserialize)]
struct Manifest {
    version: u64,
    /// The CRC-32 of each table's file. Parquet itself lets most changed bytes pass as other numbers.
    #[serde(default)]
    checksums: BTreeMap<String, u32>,
}

/// Whether `folder` holds the store of one source, if only one that has lost its manifest.
pub(crate) fn is_store(folder: &Path) -> bool {
    manifest_path(folder).is_file() || ["sources", "gpu"].iter().all(|table| table_path(folder, table).is_file())
}

pub(crate) fn manifest_path(folder: &Path) -> PathBuf {
    folder.join(MANIFEST_NAME)
}

fn damaged(how: impl Display) -> Failure {
    Failure::new(format!("the store is damaged: {how}"), "Copy the whole folder again, or convert the original anew")
}

fn too_new(what: impl Display) -> Failure {
    Failure::new(
        format!("the store was written by a newer kernscope: {what}"),
        "Upgrade kernscope, or convert the original with this version",
    )
}

fn table_path(folder: &Path, table: &str) -> PathBuf {
    folder.join(format!("{table}.parquet"))
}

fn checksum(mut file: &File) -> io::Result<u32> {
    file.rewind()?;
    let mut reader = flate2::CrcReader::new(file);
    io::copy(&mut reader, &mut io::sink())?;
    Ok(reader.crc().sum())
}
