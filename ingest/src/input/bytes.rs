//! The bytes of one input, with compression and text encoding undone.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use encoding_rs_io::DecodeReaderBytesBuilder;
use tempfile::NamedTempFile;

use super::location::{Location, Origin};
use super::mapped::Mapped;
use super::scratch::Scratch;
use crate::tables::diagnostics::Diagnostics;
use crate::tables::error::Failure;
use crate::tables::format::Container;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// `pzstd` begins its output with a skippable frame.
const ZSTD_SKIPPABLE_MAGIC: &[u8] = b"\x50\x2a\x4d\x18";
const MAX_COMPRESSION_LAYERS: usize = 3;
/// Real traces shrink 10 to 50 times. The ratio is only checked beyond `UNCHECKED_BYTES`.
const MAX_EXPANSION: u64 = 500;
const UNCHECKED_BYTES: u64 = 256 << 20;
const COMPRESSED_BUFFER_BYTES: usize = 128 << 10;

type Stream = Box<dyn Read + Send>;

/// Data that is read from front to back, and recognised by its first bytes.
pub(crate) struct Binary;

impl Container for Binary {
    type Evidence<'a> = [u8];
    type Content<'a> = &'a mut Input;
}

/// A stream whose beginning can be examined before it is read.
pub(crate) struct Input {
    peeked: Vec<u8>,
    /// How much of `peeked` has been read.
    consumed: usize,
    rest: Stream,
    /// The file that holds exactly these bytes, if there is one.
    verbatim: Option<(PathBuf, Arc<File>)>,
    counters: Counters,

    cut_short: Arc<AtomicBool>,
    /// Damage that lies beneath any format, and so concerns every trace of the input.
    pub diagnostics: Diagnostics,
    /// Without its folder; empty for a pipe.
    pub file_name: String,
}

impl Input {
    pub fn open(location: &Location, progress_bytes: &Arc<AtomicU64>) -> Result<Self, Failure> {
        let (stored, verbatim): (Stream, _) = match &location.origin {
            Origin::File(path) | Origin::Store { folder: path, .. } => {
                let file = Arc::new(File::open(path)?);
                (Box::new(Arc::clone(&file)), location.size_bytes().map(|_| (path.clone(), file)))
            }
            Origin::StandardInput => (Box::new(io::stdin()), None),
            Origin::Memory { bytes, .. } => (Box::new(Cursor::new(Arc::clone(bytes))), None),
        };
        let counters = Counters { this_input: Arc::default(), all_inputs: Arc::clone(progress_bytes) };
        let mut input = Self {
            peeked: Vec::new(),
            consumed: 0,
            rest: Box::new(Counted { stored, counters: counters.clone() }),
            verbatim,
            counters,

            cut_short: Arc::default(),
            diagnostics: Diagnostics::default(),
            file_name: location.path().and_then(Path::file_name).unwrap_or_default().to_string_lossy().into_owned(),
        };
        let mut layers = 0;
        while input.undo_compression()? {
            layers += 1;
            if layers > MAX_COMPRESSION_LAYERS {
                let cause = format!("it is compressed more often than the limit of {MAX_COMPRESSION_LAYERS} times");
                return Err(Failure::new(cause, "Decompress it first"));
            }
        }
        input.undo_text_encoding()?;
        Ok(input)
    }

    /// Undoes one layer, and says whether there was one.
    fn undo_compression(&mut self) -> Result<bool, Failure> {
        let magic = self.peek(4)?;
        let is_gzip = magic.starts_with(GZIP_MAGIC);
        if !is_gzip && !magic.starts_with(ZSTD_MAGIC) && !magic.starts_with(ZSTD_SKIPPABLE_MAGIC) {
            return Ok(false);
        }
        let compressed = BufReader::with_capacity(COMPRESSED_BUFFER_BYTES, self.take_stream());
        let decoder: Stream = if is_gzip {
            Box::new(flate2::bufread::MultiGzDecoder::new(compressed))
        } else {
            Box::new(zstd::Decoder::with_buffer(compressed)?)
        };
        self.rest = Box::new(Decompressed {
            decoder,
            bytes_out: 0,
            bytes_in: Arc::clone(&self.counters.this_input),
            cut_short: Arc::clone(&self.cut_short),
        });
        Ok(true)
    }

    /// Drops a UTF-8 byte-order mark, and turns UTF-16 that has one into UTF-8.
    fn undo_text_encoding(&mut self) -> Result<(), Failure> {
        // Any other input stays unwrapped, so that threads can read its file side by side.
        if encoding_rs::Encoding::for_bom(self.peek(3)?).is_some() {
            let stream = self.take_stream();
            self.rest = Box::new(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(stream));
        }
        Ok(())
    }

    /// All unread bytes, for wrapping in a decoder that then becomes `rest`.
    fn take_stream(&mut self) -> Stream {
        self.verbatim = None;
        let peeked = std::mem::take(&mut self.peeked).split_off(std::mem::take(&mut self.consumed));
        Box::new(Cursor::new(peeked).chain(std::mem::replace(&mut self.rest, Box::new(io::empty()))))
    }

    /// The next `len` bytes, still unread; fewer only at the end of the input.
    pub fn peek(&mut self, len: usize) -> io::Result<&[u8]> {
        let missing = (self.consumed + len).saturating_sub(self.peeked.len());
        (&mut self.rest).take(missing as u64).read_to_end(&mut self.peeked)?;
        let unread = &self.peeked[self.consumed..];
        Ok(&unread[..len.min(unread.len())])
    }

    /// Passes over bytes that [`peek`](Self::peek) has shown.
    pub fn skip(&mut self, len: usize) {
        self.consumed = (self.consumed + len).min(self.peeked.len());
    }

    /// Whether a compressed stream ended before its trailer; known once the end has been read.
    pub fn is_cut_short(&self) -> bool {
        self.cut_short.load(Relaxed)
    }

    /// How much of the input as stored has been read.
    pub fn stored_bytes_read(&self) -> u64 {
        self.counters.this_input.load(Relaxed)
    }

    /// The file that holds exactly these bytes, if there is one.
    pub fn verbatim_path(&self) -> Option<&Path> {
        self.verbatim.as_ref().map(|(path, _)| path.as_path())
    }

    /// Hands over all unread bytes, if threads can read them side by side.
    pub fn remainder(&mut self) -> Option<Remainder> {
        // Some file systems give a size that is plainly too small.
        let mapped = Mapped::of(&self.verbatim.as_ref()?.1)
            .filter(|mapped| mapped.bytes().len() as u64 >= self.stored_bytes_read())?;
        let peeked_bytes = (self.peeked.len() - self.consumed) as u64;
        let start = (self.stored_bytes_read() - peeked_bytes) as usize;
        drop(self.take_stream());
        self.counters.take_back(peeked_bytes);
        Some(Remainder { mapped, start, counters: self.counters.clone() })
    }

    /// The input as a file, for readers that seek. A pipe or an archive goes to a temporary one.
    pub fn as_file(&mut self) -> Result<SeekableFile, Failure> {
        if let Some(path) = self.verbatim_path() {
            return Ok(SeekableFile::Original(path.to_owned()));
        }
        let no_room = |error: io::Error| {
            Failure::new(format!("cannot write a temporary copy: {error}"), "Set TMPDIR to a writable folder with room")
        };
        let mut copy = Scratch::new(NamedTempFile::new).map_err(no_room)?;
        let mut buffer = vec![0; 1 << 20];
        loop {
            match self.read(&mut buffer)? {
                0 => return Ok(SeekableFile::Temporary(copy)),
                len => copy.write_all(&buffer[..len]).map_err(no_room)?,
            }
        }
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.consumed == self.peeked.len() {
            (self.peeked, self.consumed) = (Vec::new(), 0);
            return self.rest.read(buffer);
        }
        let len = (&self.peeked[self.consumed..]).read(buffer)?;
        self.consumed += len;
        Ok(len)
    }
}

/// The unread end of a plain file.
pub(crate) struct Remainder {
    mapped: Mapped,
    start: usize,
    counters: Counters,
}

impl Remainder {
    pub fn bytes(&self) -> &[u8] {
        &self.mapped.bytes()[self.start..]
    }

    pub fn release_before(&self, offset: usize) {
        self.mapped.release_before(self.start + offset);
    }

    /// To be asked when the bytes have been used.
    pub fn check_whole(&self) -> io::Result<()> {
        self.mapped.check_whole()
    }

    pub fn count_as_read(&self, len_bytes: usize) {
        self.counters.add(len_bytes as u64);
    }
}

/// The bytes that have been read, as stored.
#[derive(Clone)]
struct Counters {
    this_input: Arc<AtomicU64>,
    all_inputs: Arc<AtomicU64>,
}

impl Counters {
    fn add(&self, len_bytes: u64) {
        self.this_input.fetch_add(len_bytes, Relaxed);
        self.all_inputs.fetch_add(len_bytes, Relaxed);
    }

    /// For bytes that will be read again.
    fn take_back(&self, len_bytes: u64) {
        self.this_input.fetch_sub(len_bytes, Relaxed);
        self.all_inputs.fetch_sub(len_bytes, Relaxed);
    }
}

/// An input on disk. A temporary copy is deleted on drop.
pub(crate) enum SeekableFile {
    Original(PathBuf),
    Temporary(Scratch<NamedTempFile>),
}

impl SeekableFile {
    pub fn path(&self) -> &Path {
        match self {
            Self::Original(path) => path,
            Self::Temporary(file) => file.path(),
        }
    }
}

struct Counted {
    stored: Stream,
    counters: Counters,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.stored.read(buffer)?;
        self.counters.add(len as u64);
        Ok(len)
    }
}

/// Turns a compressed stream's early end into a plain end, so that its whole part can be used.
struct Decompressed {
    decoder: Stream,
    bytes_out: u64,
    bytes_in: Arc<AtomicU64>,
    cut_short: Arc<AtomicBool>,
}

impl Read for Decompressed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = match self.decoder.read(buffer) {
            Ok(len) => len,
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.cut_short.store(true, Relaxed);
                self.decoder = Box::new(io::empty());
                0
            }
            Err(error)
                if error.raw_os_error().is_some() || error.get_ref().is_some_and(|inner| inner.is::<Failure>()) =>
            {
                return Err(error);
            }
            Err(error) => return Err(io::Error::other(Failure::corrupt(format!("it does not decompress ({error})")))),
        };
        self.bytes_out += len as u64;
        if self.bytes_out > UNCHECKED_BYTES && self.bytes_out / MAX_EXPANSION > self.bytes_in.load(Relaxed) {
            return Err(io::Error::other(Failure::new(
                format!("it expands more than {MAX_EXPANSION} times, which is the decompression limit"),
                "If it is a real trace, decompress it first",
            )));
        }
        Ok(len)
    }
}
