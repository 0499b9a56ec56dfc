//! safetensors files: the length of a JSON header, the header, and the tensors end to end.
//!
//! The safetensors crate parses, checks and prints the header. It wants the whole file in memory
//! for the rest, so the elements are read and written here.

use super::decode::{Body, Encoding, Mismatch};
use super::fault::{self, check_length, check_room, excerpt, malformed, refused};
use super::info::Stored;
use super::source::{Source, open_regular};
use super::{Bundle, Info, atomic};
use crate::{DType, Element, Result, Tensor};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The format's own limit.
const MAX_HEADER: u64 = 100_000_000;
const PREFIX: u64 = size_of::<u64>() as u64;
const METADATA_KEY: &str = "__metadata__";

const TYPES: [(Dtype, Stored); 13] = [
    (Dtype::F32, Stored::Element(DType::F32)),
    (Dtype::F64, Stored::Element(DType::F64)),
    (Dtype::F16, Stored::Element(DType::F16)),
    (Dtype::BF16, Stored::Element(DType::BF16)),
    (Dtype::I32, Stored::Element(DType::I32)),
    (Dtype::I64, Stored::Element(DType::I64)),
    (Dtype::U8, Stored::Element(DType::U8)),
    (Dtype::BOOL, Stored::Element(DType::Bool)),
    (Dtype::I8, Stored::I8),
    (Dtype::I16, Stored::I16),
    (Dtype::U16, Stored::U16),
    (Dtype::U32, Stored::U32),
    (Dtype::U64, Stored::U64),
];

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
            check_length("data", header.data_len() as u64, len - start)?;
            let entries = header.tensors().into_iter().map(|(name, tensor)| {
                let known = TYPES.into_iter().find(|(dtype, _)| *dtype == tensor.dtype);
                let stored =
                    known.map_or_else(|| Stored::Other(tensor.dtype.to_string()), |known| known.1);
                let info = Info { shape: tensor.shape.clone(), stored };
                let encoding = Encoding { info, is_big_endian: false, is_column_major: false };
                let (from, to) = tensor.data_offsets;
                (name, (encoding, start + from as u64..start + to as u64))
            });
            let metadata = header.metadata().clone().into_iter().flatten().collect();
            Ok(Self {
                path: path.into(),
                source: Source::new(file),
                entries: entries.collect(),
                metadata,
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
#[inline] // So that only a program that calls it compiles it.
fn read_header(file: &mut dyn Read, file_len: u64) -> io::Result<(Metadata, u64)> {
    check_room("header's length", PREFIX, file_len)?;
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
    check_room("header", len, file_len - PREFIX)?;
    let mut text = vec![0; len as usize];
    file.read_exact(&mut text)?;
    let header = serde_json::from_slice(&text)
        .map_err(|error| malformed(format!("its header is not valid: {error}")))?;
    Ok((header, PREFIX + len))
}

impl Bundle<'_> {
    /// Writes a safetensors file, with each tensor aligned for its type.
    pub fn write_safetensors(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        fault::at(path, || {
            let mut members = Vec::from_iter(self.members()?);
            members.sort_by_key(|member| std::cmp::Reverse(member.dtype.size()));
            let (mut tensors, mut end) = (Vec::new(), 0usize);
            for member in &members {
                if member.name == METADATA_KEY {
                    return Err(refused(format!("safetensors reserves the name {METADATA_KEY:?}")));
                }
                let known =
                    TYPES.into_iter().find(|(_, stored)| *stored == Stored::Element(member.dtype));
                let (dtype, _) = known.expect("every type has a name");
                let data_offsets = (end, end.saturating_add(member.bytes()));
                end = data_offsets.1;
                tensors.push((
                    member.name.clone(),
                    TensorInfo { dtype, shape: member.shape.clone(), data_offsets },
                ));
            }
            let metadata =
                (!self.metadata.is_empty()).then(|| self.metadata.clone().into_iter().collect());
            // Sorted, so that the same tensors always give the same bytes.
            let mut header =
                serde_json::to_value(Metadata::new(metadata, tensors).map_err(refused)?)
                    .map_err(refused)?;
            header.sort_all_objects();
            let mut text = header.to_string().into_bytes();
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
