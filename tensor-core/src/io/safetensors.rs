//! safetensors files: the length of a JSON header, the header, and the tensors end to end.

use super::decode::{Body, Encoding, Mismatch};
use super::fault::{self, check_length, excerpt, malformed, refused};
use super::info::Stored;
use super::safetensors_header::{Header, METADATA_KEY};
use super::source::{Source, open_regular};
use super::{Bundle, Info, atomic};
use crate::{Element, Result, Tensor};
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;
const PREFIX: u64 = size_of::<u64>() as u64;

/// An open safetensors file. Only the tensors that are asked for are read. [`Bundle`] writes one.
///
/// ```no_run
/// use tensor_core::{bf16, io, prelude::*};
///
/// let model = io::Safetensors::open("model.safetensors")?;
/// let mut halved = io::Bundle::new();
/// for name in model.names() {
///     println!("{name}: {:?}", model.info(name)?.shape());
///     halved.add(name, model.get_cast::<bf16>(name)?);
/// }
/// halved.metadata("format", "pt").write_safetensors("bf16.safetensors")?;
/// # Ok::<(), tensor_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Safetensors {
    path: PathBuf,
    source: Source,
    /// Each with its bytes in the file.
    entries: BTreeMap<String, (Encoding, Range<u64>)>,
    metadata: BTreeMap<String, String>,
}

impl Safetensors {
    /// Reads the header, and checks that its tensors cover the rest of the file exactly.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        fault::at(path, || {
            let (mut file, len) = open_regular(path)?;
            let (header, start) = read_header(&mut file, len)?;
            check_length("data", header.data_len, len - start)?;
            let entries = header.tensors.into_iter().map(|(name, (info, bytes))| {
                let encoding = Encoding { info, is_big_endian: false, is_column_major: false };
                (name, (encoding, start + bytes.start..start + bytes.end))
            });
            Ok(Self {
                path: path.into(),
                source: Source::new(file),
                entries: entries.collect(),
                metadata: header.metadata,
            })
        })
    }

    /// The names of its tensors, sorted.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// Whether it has a tensor of this name.
    pub fn contains(&self, name: &str) -> bool {
        self.entries.contains_key(name)
    }

    /// The header's free-form keys and values.
    pub fn metadata(&self) -> &BTreeMap<String, String> {
        &self.metadata
    }

    /// A tensor's shape and element type.
    pub fn info(&self, name: &str) -> Result<Info> {
        fault::in_tensor(&self.path, name, || Ok(self.entry(name)?.0.info.clone()))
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
            let (encoding, bytes) = self.entry(name)?;
            encoding
                .check::<T>(bytes.end - bytes.start, mismatch)?
                .read(Body::At(&self.source, bytes.start))
        })
    }

    fn entry(&self, name: &str) -> io::Result<&(Encoding, Range<u64>)> {
        self.entries.get(name).ok_or_else(|| fault::missing(self.names()))
    }
}

/// The header, and the offset of the data.
fn read_header(file: &mut dyn Read, file_len: u64) -> io::Result<(Header, u64)> {
    check_length("header's length", PREFIX, file_len.min(PREFIX))?;
    let mut prefix = [0; PREFIX as usize];
    file.read_exact(&mut prefix)?;
    let len = u64::from_le_bytes(prefix);
    if len > MAX_HEADER {
        // As when a download brought a web page, or Git LFS left its pointer.
        return Err(malformed(format!(
            "it is not a safetensors file: it starts with {}, which would be a header of {len} \
             bytes, more than the limit of {MAX_HEADER}",
            excerpt(&prefix)
        )));
    }
    check_length("header", len, (file_len - PREFIX).min(len))?;
    let mut text = vec![0; len as usize];
    file.read_exact(&mut text)?;
    Ok((Header::parse(&text)?, PREFIX + len))
}

impl Bundle<'_> {
    /// Writes a safetensors file, with each tensor aligned for its type.
    pub fn write_safetensors(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        fault::at(path, || {
            let mut members = Vec::from_iter(self.members()?);
            members.sort_by_key(|member| std::cmp::Reverse(member.dtype.size()));
            let (mut tensors, mut end) = (BTreeMap::new(), 0u64);
            for member in &members {
                if member.name == METADATA_KEY {
                    return Err(refused(format!("safetensors reserves the name {METADATA_KEY:?}")));
                }
                let info =
                    Info { shape: member.shape.clone(), stored: Stored::Element(member.dtype) };
                let start = end;
                end = (start.checked_add(member.bytes() as u64))
                    .ok_or_else(|| refused("the size of the tensors together overflows"))?;
                tensors.insert(member.name.clone(), (info, start..end));
            }
            let header = Header { tensors, data_len: end, metadata: self.metadata.clone() };
            let mut text = header.text().into_bytes();
            text.resize(text.len().next_multiple_of(PREFIX as usize), b' ');
            let len = text.len() as u64;
            if len > MAX_HEADER {
                return Err(refused(format!(
                    "the header would be {len} bytes, more than the limit of {MAX_HEADER}"
                )));
            }
            atomic::write(path, |out| {
                out.write_all(&len.to_le_bytes())?;
                out.write_all(&text)?;
                members.iter().try_for_each(|member| (member.write_elements)(out))
            })
        })
    }
}
