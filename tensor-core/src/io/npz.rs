//! NumPy's `.npz` files: zip archives of `.npy` files.

use super::bundle::Member;
use super::decode::{Body, Encoding, Mismatch};
use super::fault::{self, check_length, check_room, malformed, refused};
use super::source::open_regular;
use super::{Bundle, Info, atomic, npy_header};
use crate::{Element, Result, Tensor};
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use flate2::{Compression, CrcReader, CrcWriter};
use rawzip::path::{EntryPath, ZipFilePath};
use rawzip::{CompressionMethod, DataDescriptorOutput, FileReader, ZipArchive};
use rawzip::{ZipArchiveEntryWayfinder, ZipArchiveWriter};
use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

const EXTENSION: &str = ".npy";
/// Deflate cannot expand by more than this.
const MAX_RATIO: u64 = 1032;
/// A member that claims more than this many times its compressed size, and more than
/// [`TRUSTED_BYTES`], is inflated once without a tensor, to see that the claim is true.
const TRUSTED_RATIO: u64 = 8;
const TRUSTED_BYTES: u64 = 16 << 20;

/// An open `.npz` file, compressed or not. Tensors are read when they are asked for, and checked
/// against their checksums. [`Bundle`] writes one.
///
/// ```no_run
/// use tensor_core::{io, prelude::*};
///
/// let data = io::Npz::open("mnist.npz")?;
/// let images: Tensor<f32> = data.get_cast("x_train")?;
/// let labels: Tensor<u8> = data.get("y_train")?;
/// io::Bundle::new().add("x", &images).add("y", &labels).write_npz("copy.npz")?;
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Npz {
    path: PathBuf,
    archive: ZipArchive<FileReader>,
    entries: BTreeMap<String, Entry>,
}

#[derive(Debug)]
struct Entry {
    place: ZipArchiveEntryWayfinder,
    method: CompressionMethod,
    is_encrypted: bool,
    checksum: u32,
}

impl Npz {
    /// Reads the list of names.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        fault::at(path, || {
            let mut buffer = vec![0; rawzip::MAX_CENTRAL_DIRECTORY_RECORD_SIZE];
            let archive =
                ZipArchive::from_file(open_regular(path)?.0, &mut buffer).map_err(broken)?;
            let (mut records, mut entries, mut count) =
                (archive.entries(&mut buffer), BTreeMap::new(), 0);
            while let Some(record) = records.next_entry().map_err(broken)? {
                count += 1;
                let name = String::from_utf8_lossy(record.file_path().as_bytes());
                let Some(name) = name.strip_suffix(EXTENSION) else { continue };
                let entry = Entry {
                    place: record.wayfinder(),
                    method: record.compression_method(),
                    is_encrypted: record.flags().is_encrypted(),
                    checksum: record.crc32(),
                };
                if entries.insert(name.to_owned(), entry).is_some() {
                    return Err(malformed(format!("two tensors are named {name:?}")));
                }
            }
            if count < archive.entries_hint() {
                let declared = archive.entries_hint();
                return Err(malformed(format!(
                    "the archive declares {declared} members, but lists {count}"
                )));
            }
            Ok(Self { path: path.into(), archive, entries })
        })
    }

    /// The names of its tensors, sorted. Members that are not `.npy` files are left out.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// Whether it has a tensor of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.entry(name).is_ok()
    }

    /// A tensor's shape and element type, from its header alone.
    pub fn info(&self, name: &str) -> Result<Info> {
        fault::in_tensor(&self.path, name, || Ok(self.start(self.entry(name)?)?.encoding.info))
    }

    /// Reads a tensor whose elements are `T`s.
    pub fn get<T: Element>(&self, name: &str) -> Result<Tensor<T>> {
        self.read(name, Mismatch::Refuse("get_cast"))
    }

    /// Reads a tensor, converting its elements as [`read_npy_cast`](super::read_npy_cast) does.
    pub fn get_cast<T: Element>(&self, name: &str) -> Result<Tensor<T>> {
        self.read(name, Mismatch::Cast)
    }

    fn read<T: Element>(&self, name: &str, mismatch: Mismatch) -> Result<Tensor<T>> {
        fault::in_tensor(&self.path, name, || {
            let entry = self.entry(name)?;
            let Started { encoding, left, mut reader } = self.start(entry)?;
            let checked = encoding.check::<T>(left, mismatch)?;
            let plausible = entry.place.compressed_size_hint().saturating_mul(TRUSTED_RATIO);
            if left > plausible.max(TRUSTED_BYTES) {
                let mut trial = self.start(entry)?.reader.take(left);
                check_length("data", left, io::copy(&mut trial, &mut io::sink())?)?;
            }
            let tensor = checked.read(Body::Stream(&mut reader))?;
            if reader.read(&mut [0])? != 0 || reader.crc().sum() != entry.checksum {
                return Err(malformed("it is damaged: its contents do not match their checksum"));
            }
            Ok(tensor)
        })
    }

    fn entry(&self, name: &str) -> io::Result<&Entry> {
        // NumPy finds a member with its extension too.
        let entry =
            self.entries.get(name).or_else(|| self.entries.get(name.strip_suffix(EXTENSION)?));
        entry.ok_or_else(|| fault::missing(self.names()))
    }

    /// Checks a member's sizes against the archive's, and reads its header.
    fn start(&self, entry: &Entry) -> io::Result<Started<'_>> {
        let (stored, len) =
            (entry.place.compressed_size_hint(), entry.place.uncompressed_size_hint());
        let member = self.archive.get_entry(entry.place).map_err(broken)?;
        let room = self.archive.directory_offset().saturating_sub(member.compressed_data_range().0);
        check_room("member", stored, room)?;
        let reader: Box<dyn Read> = match entry.method {
            _ if entry.is_encrypted => return Err(refused("it is encrypted")),
            CompressionMethod::STORE => {
                check_length("member", len, stored)?;
                Box::new(member.reader())
            }
            CompressionMethod::DEFLATE if len / MAX_RATIO > stored => {
                return Err(malformed(format!(
                    "it claims {len} bytes, more than {stored} can inflate to"
                )));
            }
            CompressionMethod::DEFLATE => Box::new(Inflater(DeflateDecoder::new(member.reader()))),
            other => {
                return Err(refused(format!(
                    "it is compressed with {other}, but only deflate is read"
                )));
            }
        };
        let mut reader = CrcReader::new(reader);
        let (encoding, left) = npy_header::read(&mut reader, len)?;
        Ok(Started { encoding, left, reader })
    }
}

/// A member whose header has been read.
struct Started<'a> {
    encoding: Encoding,
    /// The bytes that it claims to have after the header.
    left: u64,
    reader: CrcReader<Box<dyn Read + 'a>>,
}

/// Whether a broken archive caused `error`: it ends early, does not inflate or has a wild offset.
fn is_damage(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::InvalidInput)
}

/// A decoder that reports a broken stream as a broken file.
struct Inflater<R>(DeflateDecoder<R>);

impl<R: Read> Read for Inflater<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer) {
            Err(error) if is_damage(&error) => Err(malformed(format!("it is damaged: {error}"))),
            result => result,
        }
    }
}

fn broken(error: rawzip::Error) -> io::Error {
    match error.into_kind() {
        rawzip::ErrorKind::IO(error) if !is_damage(&error) => error,
        other => malformed(format!("it is not a whole zip archive, as a .npz file is: {other}")),
    }
}

fn unwritten(error: rawzip::Error) -> io::Error {
    match error.into_kind() {
        rawzip::ErrorKind::IO(error) => error,
        other => refused(other),
    }
}

impl Bundle<'_> {
    /// Writes a `.npz` file. Metadata is an error, and so is a name that zip would change, such
    /// as one with `..` or a backslash in it.
    #[doc(alias = "savez")]
    pub fn write_npz(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write_zip(path.as_ref(), CompressionMethod::STORE)
    }

    /// As [`write_npz`](Self::write_npz), compressed with deflate.
    #[doc(alias = "savez_compressed")]
    pub fn write_npz_compressed(&self, path: impl AsRef<Path>) -> Result<()> {
        self.write_zip(path.as_ref(), CompressionMethod::DEFLATE)
    }

    #[inline] // So that only a program that calls it compiles it.
    fn write_zip(&self, path: &Path, method: CompressionMethod) -> Result<()> {
        fault::at(path, || {
            if let Some(key) = self.metadata.keys().next() {
                return Err(refused(format!("a .npz file cannot hold metadata, such as {key:?}")));
            }
            let members = self.members()?;
            let names = members
                .iter()
                .map(|member| file_name(&member.name))
                .collect::<io::Result<Vec<_>>>()?;
            atomic::write(path, |out| {
                let mut archive = ZipArchiveWriter::new(out);
                for (member, name) in members.iter().zip(names) {
                    let file = archive.new_file(name).compression_method(method);
                    let (mut entry, _) = file.unix_permissions(0o644).start().map_err(unwritten)?;
                    let summary = if method == CompressionMethod::STORE {
                        write_member(member, &mut entry)?
                    } else {
                        let mut encoder = DeflateEncoder::new(&mut entry, Compression::default());
                        let summary = write_member(member, &mut encoder)?;
                        encoder.finish()?;
                        summary
                    };
                    entry.finish(summary).map_err(unwritten)?;
                }
                archive.finish().map(drop).map_err(unwritten)
            })
        })
    }
}

fn file_name(name: &str) -> io::Result<EntryPath<'static>> {
    let file_name = format!("{name}{EXTENSION}");
    let is_kept = |path: &str| !path.contains('\0') && ZipFilePath::from_str(path).as_str() == path;
    if is_kept(&file_name) {
        Ok(EntryPath::conformant(file_name))
    } else if name.is_ascii() && is_kept(&file_name.replace(':', "_")) {
        // Keras has names like `kernel:0`, which the writer would take for a drive and a path.
        Ok(EntryPath::verbatim(file_name.into_bytes()))
    } else {
        Err(refused(format!("a zip archive cannot keep the name {name:?} as it is")))
    }
}

/// The checksum is flate2's, which uses the processor's instructions for it.
fn write_member(member: &Member<'_>, out: &mut dyn Write) -> io::Result<DataDescriptorOutput> {
    let (mut header, mut out) = (Vec::new(), CrcWriter::new(out));
    npy_header::write(member.dtype, &member.shape, &mut header)?;
    out.write_all(&header)?;
    (member.write_elements)(&mut out)?;
    Ok(DataDescriptorOutput::new(out.crc().sum(), header.len() as u64 + member.bytes() as u64))
}
