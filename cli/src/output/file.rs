//! Output files that appear whole or not at all, and never in place of an input.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use kernscope_ingest::ReadOptions;
use tempfile::NamedTempFile;

/// A file that has been checked for writing. Nothing exists under its name until `finish`.
pub struct OutputFile {
    path: PathBuf,
}

impl OutputFile {
    /// Refuses a path that is one of `inputs`, or a trace in one of their folders.
    pub fn create(path: &Path, inputs: &[PathBuf]) -> Result<Self> {
        if path.is_dir() {
            bail!("{} is a folder. Give -o the name of a file.", path.display());
        }
        // A link is followed, so that its target is what gets checked and replaced.
        let file = Self { path: fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()) };
        if file.is_among(inputs) {
            bail!("{} is an input, and inputs are never changed. Give -o another path.", path.display());
        }
        if !file.is_special() {
            file.temporary()?;
        }
        Ok(file)
    }

    fn is_among(&self, inputs: &[PathBuf]) -> bool {
        let holds_trace = || {
            let read = |location| kernscope_ingest::read(location, &ReadOptions::default());
            let locations = kernscope_ingest::discover(std::slice::from_ref(&self.path)).unwrap_or_default();
            locations.iter().any(|location| !read(location).is_err_and(|error| error.is_unrelated_file()))
        };
        let mut inputs = inputs.iter().filter_map(|input| fs::canonicalize(input).ok());
        self.path.is_file() && inputs.any(|input| input == self.path || (self.path.starts_with(input) && holds_trace()))
    }

    /// A device or a pipe, such as `/dev/null`, is written to and not replaced.
    fn is_special(&self) -> bool {
        self.path.exists() && !self.path.is_file()
    }

    fn temporary(&self) -> Result<NamedTempFile> {
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        builder.tempfile_in(parent_folder(&self.path)).map_err(|error| unwritable(&self.path, &error))
    }

    pub fn finish(self, content: &[u8]) -> Result<()> {
        self.finish_with(|file| file.write_all(content))
    }

    /// For content that is too large to build in memory first.
    pub fn finish_with(self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        let failed = || format!("cannot write {}", self.path.display());
        if self.is_special() {
            return fs::File::create(&self.path).and_then(|mut file| write(&mut file)).with_context(failed);
        }
        let mut temporary = self.temporary()?;
        write(&mut temporary).with_context(failed)?;
        temporary.persist(&self.path).with_context(failed)?;
        Ok(())
    }
}

pub(super) fn parent_folder(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub(super) fn unwritable(path: &Path, error: &io::Error) -> anyhow::Error {
    let (folder, path, cause) = (parent_folder(path).display(), path.display(), error.kind());
    anyhow::anyhow!("cannot write {path}: {cause}. Check that the folder {folder} exists and is writable.")
}
