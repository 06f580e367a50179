//! Expands the paths that a user names into the files to read.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::{Failure, ReadError};
use crate::store;

/// One input to [`read`](crate::read).
#[derive(Clone, Debug)]
pub struct Location {
    pub(crate) origin: Origin,
    size_bytes: Option<u64>,
    in_folder: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum Origin {
    File(PathBuf),
    /// The folder of one source of a store.
    Store(PathBuf),
    StandardInput,
    Memory {
        label: String,
        bytes: std::sync::Arc<[u8]>,
    },
}

impl Location {
    /// An input that is already in memory; `label` stands for its path.
    pub fn in_memory(label: &str, bytes: &[u8]) -> Self {
        let origin = Origin::Memory { label: label.to_owned(), bytes: bytes.into() };
        Self { origin, size_bytes: Some(bytes.len() as u64), in_folder: false }
    }

    /// A regular file that was not named by the user.
    pub(crate) fn of_file(path: PathBuf) -> std::io::Result<Self> {
        Ok(Self { size_bytes: Some(fs::metadata(&path)?.len()), origin: Origin::File(path), in_folder: false })
    }

    /// The name under which messages and results show it.
    pub fn label(&self) -> String {
        match &self.origin {
            Origin::File(path) | Origin::Store(path) => path.display().to_string(),
            Origin::StandardInput => "-".to_owned(),
            Origin::Memory { label, .. } => label.clone(),
        }
    }

    /// Its size as stored; unknown for a pipe.
    pub fn size_bytes(&self) -> Option<u64> {
        self.size_bytes
    }

    /// A text that changes whenever the input does; `None` for one that cannot be read twice.
    pub fn state(&self) -> Option<String> {
        let file = match &self.origin {
            Origin::File(path) if self.size_bytes.is_some() => path.clone(),
            Origin::Store(folder) => store::manifest_path(folder),
            _ => return None,
        };
        let metadata = fs::metadata(&file).ok()?;
        Some(format!(
            "{:?}",
            (std::path::absolute(&file).ok()?, self.label(), metadata.len(), metadata.modified().ok()?)
        ))
    }

    /// Whether it is one source of a store.
    pub fn is_store(&self) -> bool {
        matches!(self.origin, Origin::Store(_))
    }

    /// Whether it was found in a folder, rather than named, and so may be an unrelated file.
    pub fn is_in_folder(&self) -> bool {
        self.in_folder
    }
}

/// Lists the inputs behind `paths`: files as they are, `-` as standard input, and folders with
/// their subfolders, in natural order and without hidden entries. A file named twice is listed once.
pub fn discover(paths: &[PathBuf]) -> Result<Vec<Location>, ReadError> {
    let mut walk = Walk::default();
    for path in paths {
        if path.as_os_str() != "-" {
            walk.visit(path, false)?;
        } else if walk.seen.insert(path.clone()) {
            walk.found.push(Location { origin: Origin::StandardInput, size_bytes: None, in_folder: false });
        }
    }
    Ok(walk.found)
}

#[derive(Default)]
struct Walk {
    found: Vec<Location>,
    /// Canonical paths, which also ends a cycle of links.
    seen: HashSet<PathBuf>,
}

impl Walk {
    fn visit(&mut self, path: &Path, in_folder: bool) -> Result<(), ReadError> {
        let unreadable = |error: std::io::Error| Failure::from(error).at(path.display().to_string());
        let metadata = fs::metadata(path).map_err(unreadable)?;
        if !self.seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned())) {
            return Ok(());
        }
        if !metadata.is_dir() {
            // A pipe or socket that merely lies in a folder would block for ever.
            if metadata.is_file() || !in_folder {
                let size_bytes = metadata.is_file().then_some(metadata.len());
                self.found.push(Location { origin: Origin::File(path.to_owned()), size_bytes, in_folder });
            }
            return Ok(());
        }
        if store::is_store(path) {
            self.found.push(Location { origin: Origin::Store(path.to_owned()), size_bytes: None, in_folder });
            return Ok(());
        }
        let entries = fs::read_dir(path).map_err(unreadable)?;
        let mut names: Vec<_> =
            entries.map(|entry| Ok(entry?.file_name())).collect::<Result<_, _>>().map_err(unreadable)?;
        names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
        if names.is_empty() && !in_folder {
            let failure = Failure::new("the folder is empty", "Name the folder into which the profiler wrote");
            return Err(failure.at(path.display().to_string()));
        }
        names.sort_by_cached_key(|name| (natural_key(name.as_encoded_bytes()), name.clone()));
        names.iter().try_for_each(|name| self.visit(&path.join(name), true))
    }
}

/// Pads each run of digits, so that `rank2` sorts before `rank10`.
fn natural_key(name: &[u8]) -> Vec<u8> {
    const DIGITS: usize = 20;
    let mut key = Vec::new();
    for run in name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            key.resize(key.len() + DIGITS.saturating_sub(run.len()), b'0');
        }
        key.extend_from_slice(run);
    }
    key
}
