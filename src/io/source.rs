//! An input file that can be read several times and in several places at once, whether it is plain, gzipped or a pipe.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;

use super::error::Fault;
use super::lines::Lines;

const BUFFER_BYTES: usize = 1 << 16;
pub(super) const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

/// Containers that people pass by mistake: where their signature is, the signature, and what to say.
const FOREIGN: [(usize, &[u8], &str); 6] = [
    (0, b"\xfd7zXZ", "compressed with xz: decompress it first"),
    (0, b"BZh91", "compressed with bzip2: decompress it first"),
    (0, b"\x28\xb5\x2f\xfd", "compressed with zstd: decompress it first"),
    (0, b"\x89HDF", "an HDF5 file: save the data as .npy or CSV"),
    (0, b"MATLAB 5.0 MAT", "a MATLAB file: save the data as Matrix Market or CSV"),
    (257, b"ustar", "a tar archive: extract it first"),
];

pub(super) struct Source {
    file: File,
    gzipped: bool,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self, Fault> {
        let mut file = File::open(path)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(Fault::new(None, "this is a folder, not a file"));
        }
        if !metadata.is_file() {
            file = spool(file)?;
        }
        let mut source = Self { file, gzipped: false };
        source.gzipped = source.start()?.starts_with(b"\x1f\x8b");
        let start = source.start()?;
        for (offset, signature, what) in FOREIGN {
            if start.get(offset..).is_some_and(|rest| rest.starts_with(signature)) {
                return Err(Fault::new(None, format!("the file is {what}")));
            }
        }
        if start.is_empty() {
            return Err(Fault::new(1, "the file is empty"));
        }
        // A zip archive is read from its end, which gzip does not allow.
        if source.gzipped && start.starts_with(ZIP_MAGIC) {
            return Ok(Self { file: spool(source.bytes())?, gzipped: false });
        }
        Ok(source)
    }

    /// The first few hundred bytes of the content.
    pub fn start(&self) -> io::Result<Vec<u8>> {
        let mut start = Vec::new();
        self.bytes().take(512).read_to_end(&mut start)?;
        Ok(start)
    }

    /// The content, from its beginning.
    pub fn bytes(&self) -> Box<dyn BufRead + '_> {
        if self.gzipped {
            Box::new(BufReader::with_capacity(BUFFER_BYTES, Gunzip(MultiGzDecoder::new(self.cursor()))))
        } else {
            Box::new(BufReader::with_capacity(BUFFER_BYTES, self.cursor()))
        }
    }

    /// The file as it is stored.
    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { file: &self.file, offset: 0 }
    }

    /// The length and the CRC-32 of the content, in one number.
    pub fn checksum(&self) -> io::Result<u64> {
        let mut bytes = flate2::CrcReader::new(self.bytes());
        let length = io::copy(&mut bytes, &mut io::sink())?;
        Ok(length << 32 | u64::from(bytes.crc().sum()))
    }

    pub fn lines(&self) -> Lines<'_> {
        let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(self.bytes());
        Lines::new(Box::new(BufReader::with_capacity(BUFFER_BYTES, text)))
    }
}

/// A nameless temporary file with this content.
fn spool(mut content: impl Read) -> io::Result<File> {
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut content, &mut copy)?;
    Ok(copy)
}

/// A reader with a position of its own.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    file: &'a File,
    offset: u64,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read_at(buffer, self.offset)?;
        self.offset += length as u64;
        Ok(length)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let offset = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::Current(step) => self.offset.checked_add_signed(step),
            SeekFrom::End(step) => self.file.metadata()?.len().checked_add_signed(step),
        };
        self.offset = offset.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.offset)
    }
}

/// A decoder whose errors say that they come from gzip.
struct Gunzip<R>(MultiGzDecoder<R>);

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0
            .read(buffer)
            .map_err(|error| io::Error::other(format!("the gzip data is damaged or cut short ({error})")))
    }
}
