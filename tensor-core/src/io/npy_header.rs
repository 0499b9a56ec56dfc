//! The header of a `.npy` file: a signature, a version, a length and a Python dictionary.
//!
//! The dictionary is parsed here because the crates that do it build a parser generator first.

use super::decode::Encoding;
use super::fault::{check_room, excerpt, malformed, refused};
use super::info::{Info, Stored};
use crate::DType;
use std::io::{self, Read, Write};

const SIGNATURE: &[u8] = b"\x93NUMPY";
/// NumPy's own default limit is 10,000.
const MAX_TEXT: u64 = 1 << 20;
/// The data starts at a multiple of this.
const ALIGNMENT: usize = 64;

/// NumPy has no `bf16`. ml_dtypes and JAX save it as two raw bytes.
const CODES: [(&str, Stored); 13] = [
    ("f4", Stored::Element(DType::F32)),
    ("f8", Stored::Element(DType::F64)),
    ("f2", Stored::Element(DType::F16)),
    ("V2", Stored::Element(DType::BF16)),
    ("i4", Stored::Element(DType::I32)),
    ("i8", Stored::Element(DType::I64)),
    ("u1", Stored::Element(DType::U8)),
    ("b1", Stored::Element(DType::Bool)),
    ("i1", Stored::I8),
    ("i2", Stored::I16),
    ("u2", Stored::U16),
    ("u4", Stored::U32),
    ("u8", Stored::U64),
];

/// Writes version 1.0, which every shape of up to 8 axes fits.
pub fn write(dtype: DType, shape: &[usize], out: &mut dyn Write) -> io::Result<()> {
    let (code, _) = CODES
        .into_iter()
        .find(|(_, stored)| *stored == Stored::Element(dtype))
        .expect("every type has a code");
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let lengths = Vec::from_iter(shape.iter().map(usize::to_string)).join(", ");
    let comma = if shape.len() == 1 { "," } else { "" };
    let text = format!(
        "{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({lengths}{comma}), }}"
    );
    let before = SIGNATURE.len() + 4;
    let len = (before + text.len() + 1).next_multiple_of(ALIGNMENT) - before;
    out.write_all(&[SIGNATURE, &[1, 0], &(len as u16).to_le_bytes()].concat())?;
    writeln!(out, "{text:0$}", len - 1)
}

/// Reads the header of a file of `file_len` bytes, and gives the number that are left after it.
pub fn read(reader: &mut dyn Read, file_len: u64) -> io::Result<(Encoding, u64)> {
    let mut start = Vec::new();
    reader.take(8).read_to_end(&mut start)?;
    let width = match start.strip_prefix(SIGNATURE) {
        Some([1, 0]) => 2,
        Some([2 | 3, 0]) => 4,
        Some([major, minor]) => {
            return Err(malformed(format!(
                "it is .npy version {major}.{minor}, not 1.0, 2.0 or 3.0"
            )));
        }
        _ if start.is_empty() => return Err(malformed("the file is empty")),
        _ if start.starts_with(b"PK") => {
            return Err(malformed("it is a zip archive, not a .npy file: open a .npz with `Npz`"));
        }
        _ => {
            return Err(malformed(format!(
                "it is not a .npy file: it starts with {}",
                excerpt(&start)
            )));
        }
    };
    let before = start.len() + width;
    check_room("header", before as u64, file_len)?;
    let mut len = [0; 8];
    reader.read_exact(&mut len[..width])?;
    let len = u64::from_le_bytes(len);
    let end = before as u64 + len;
    check_room("header", end, file_len)?;
    if len > MAX_TEXT {
        return Err(malformed(format!(
            "its header is {len} bytes, more than the limit of {MAX_TEXT}"
        )));
    }
    let mut text = vec![0; len as usize];
    reader.read_exact(&mut text)?;
    Ok((Parser(&text).dictionary()?, file_len - end))
}

/// The text that is left.
struct Parser<'a>(&'a [u8]);

impl<'a> Parser<'a> {
    fn dictionary(mut self) -> io::Result<Encoding> {
        let (mut descr, mut is_column_major, mut shape) = (None, None, None);
        self.expect("{")?;
        self.items("}", |this| {
            let key = this.string()?;
            this.expect(":")?;
            let is_repeated = match key {
                b"descr" if this.eat("[") => {
                    return Err(refused("it holds records with named fields, not numbers"));
                }
                b"descr" => descr.replace(this.string()?).is_some(),
                b"fortran_order" => is_column_major.replace(this.boolean()?).is_some(),
                b"shape" => shape.replace(this.shape()?).is_some(),
                _ => {
                    return Err(malformed(format!(
                        "its header has the unknown key {}",
                        excerpt(key)
                    )));
                }
            };
            if is_repeated {
                return Err(malformed(format!("its header has the key {} twice", excerpt(key))));
            }
            Ok(())
        })?;
        if !self.0.trim_ascii().is_empty() {
            return Err(self.expected("nothing more"));
        }
        let absent = |key| malformed(format!("its header has no `{key}`"));
        let (stored, is_big_endian) = element_type(descr.ok_or_else(|| absent("descr"))?);
        let info = Info { shape: shape.ok_or_else(|| absent("shape"))?, stored };
        let is_column_major = is_column_major.ok_or_else(|| absent("fortran_order"))?;
        Ok(Encoding { info, is_big_endian, is_column_major })
    }

    /// Items between commas, with one allowed after the last, and then `close`.
    fn items(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> io::Result<()>,
    ) -> io::Result<()> {
        while !self.eat(close) {
            item(self)?;
            if !self.eat(",") {
                return self.expect(close);
            }
        }
        Ok(())
    }

    fn shape(&mut self) -> io::Result<Vec<usize>> {
        let mut shape = Vec::new();
        self.expect("(")?;
        self.items(")", |this| {
            let count = this.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
            let (digits, rest) = this.0.split_at(count);
            let len = str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok());
            shape.push(len.ok_or_else(|| this.expected("the length of an axis"))?);
            // Python 2 marked long integers.
            this.0 = rest.strip_prefix(b"L").unwrap_or(rest);
            Ok(())
        })?;
        Ok(shape)
    }

    fn boolean(&mut self) -> io::Result<bool> {
        let value = self.eat("True");
        if value || self.eat("False") { Ok(value) } else { Err(self.expected("`True` or `False`")) }
    }

    fn string(&mut self) -> io::Result<&'a [u8]> {
        if let [quote @ (b'\'' | b'"'), rest @ ..] = self.0.trim_ascii_start()
            && let Some(end) = rest.iter().position(|byte| byte == quote)
        {
            self.0 = &rest[end + 1..];
            return Ok(&rest[..end]);
        }
        Err(self.expected("a string"))
    }

    /// Skips spaces, and then `token` if it is next.
    fn eat(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_ascii_start();
        self.0.strip_prefix(token.as_bytes()).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> io::Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, what: &str) -> io::Error {
        malformed(format!("its header should have {what} at {}", excerpt(self.0.trim_ascii())))
    }
}

/// The type that a `descr` names, and whether it is big-endian.
fn element_type(descr: &[u8]) -> (Stored, bool) {
    let (is_big_endian, code) = match descr {
        [b'<', code @ ..] => (false, code),
        [b'>', code @ ..] => (true, code),
        [b'|' | b'=', code @ ..] | code => (cfg!(target_endian = "big"), code),
    };
    let known = CODES.into_iter().find(|(known, _)| known.as_bytes() == code);
    let other = || match code {
        b"O" => "Python objects".into(),
        _ => descr[..descr.len().min(20)].escape_ascii().to_string(),
    };
    (known.map_or_else(|| Stored::Other(other()), |(_, stored)| stored), is_big_endian)
}
