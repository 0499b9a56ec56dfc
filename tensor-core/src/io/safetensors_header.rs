//! The JSON at the start of a safetensors file.
//!
//! The safetensors crate would do this, but it and its derive macros take a tenth of a first build.

use super::fault::{excerpt, malformed};
use super::info::{Info, Stored};
use crate::DType;
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

pub const METADATA_KEY: &str = "__metadata__";

const TYPES: [(&str, Stored); 13] = [
    ("F32", Stored::Element(DType::F32)),
    ("F64", Stored::Element(DType::F64)),
    ("F16", Stored::Element(DType::F16)),
    ("BF16", Stored::Element(DType::BF16)),
    ("I32", Stored::Element(DType::I32)),
    ("I64", Stored::Element(DType::I64)),
    ("U8", Stored::Element(DType::U8)),
    ("BOOL", Stored::Element(DType::Bool)),
    ("I8", Stored::I8),
    ("I16", Stored::I16),
    ("U16", Stored::U16),
    ("U32", Stored::U32),
    ("U64", Stored::U64),
];

pub struct Header {
    /// Each with its bytes in the data. Together they cover `0..data_len` exactly.
    pub tensors: BTreeMap<String, (Info, Range<u64>)>,
    pub data_len: u64,
    pub metadata: BTreeMap<String, String>,
}

impl Header {
    pub fn parse(text: &[u8]) -> io::Result<Self> {
        Self::checked(text).map_err(|cause| malformed(format!("its header is not valid: {cause}")))
    }

    fn checked(text: &[u8]) -> Result<Self, String> {
        let mut entries: Map<String, Value> =
            serde_json::from_slice(text).map_err(|error| error.to_string())?;
        let metadata: Option<_> =
            serde_json::from_value(entries.remove(METADATA_KEY).unwrap_or_default())
                .map_err(|error| format!("{METADATA_KEY}: {error}"))?;
        let mut tensors = BTreeMap::new();
        for (name, entry) in entries {
            let named = |cause| format!("tensor {}: {cause}", excerpt(name.as_bytes()));
            let tensor = tensor(entry).map_err(named)?;
            tensors.insert(name, tensor);
        }

        let mut in_order = Vec::from_iter(tensors.iter().map(|(name, (_, bytes))| (bytes, name)));
        in_order.sort_unstable_by_key(|(bytes, _)| (bytes.start, bytes.end));
        let mut data_len = 0;
        for (bytes, name) in in_order {
            if bytes.start != data_len || bytes.end < bytes.start {
                return Err(format!(
                    "invalid offset for tensor {}: its bytes are {bytes:?}, but must run up from \
                     {data_len}, where those before it end",
                    excerpt(name.as_bytes())
                ));
            }
            data_len = bytes.end;
        }
        Ok(Self { tensors, data_len, metadata: metadata.unwrap_or_default() })
    }

    /// Its JSON, with sorted keys, so that the same tensors always give the same bytes.
    pub fn text(&self) -> String {
        let mut entries = Map::new();
        for (name, (Info { shape, stored }, bytes)) in &self.tensors {
            let known = TYPES.iter().find(|(_, known)| known == stored);
            let dtype = known.map_or(stored.name(), |(dtype, _)| dtype);
            let offsets = [bytes.start, bytes.end];
            entries.insert(
                name.clone(),
                json!({"dtype": dtype, "shape": shape, "data_offsets": offsets}),
            );
        }
        if !self.metadata.is_empty() {
            entries.insert(METADATA_KEY.into(), json!(self.metadata));
        }
        let mut header = Value::Object(entries);
        header.sort_all_objects();
        header.to_string()
    }
}

fn tensor(entry: Value) -> Result<(Info, Range<u64>), String> {
    let Value::Object(mut fields) = entry else { return Err("it is not an object".into()) };
    macro_rules! field {
        ($name:literal) => {
            serde_json::from_value(fields.remove($name).ok_or(concat!("it has no ", $name))?)
                .map_err(|error| format!("{}: {error}", $name))?
        };
    }
    let (dtype, shape, [start, end]): (String, Vec<usize>, [u64; 2]) =
        (field!("dtype"), field!("shape"), field!("data_offsets"));
    let known = TYPES.into_iter().find(|(known, _)| *known == dtype);
    let stored = known.map_or(Stored::Other(dtype), |(_, stored)| stored);
    // Other types are never read, and some take less than a byte.
    if let Some(size) = stored.size() {
        let needed =
            shape.iter().try_fold(size as u64, |bytes, &len| bytes.checked_mul(len as u64));
        let needed = needed.ok_or("its size overflows")?;
        if end.checked_sub(start) != Some(needed) {
            return Err(format!(
                "invalid shape or offsets: its elements take {needed} bytes, but it has {start}..{end}"
            ));
        }
    }
    Ok((Info { shape, stored }, start..end))
}
