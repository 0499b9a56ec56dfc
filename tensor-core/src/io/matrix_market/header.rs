//! The banner and the size line.

use super::lines::{Lines, words};
use super::numbers::whole;
use crate::io::fault::{excerpt, malformed, refused};
use std::io;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Real,
    Integer,
    Pattern,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Symmetry {
    General,
    Symmetric,
    Skew,
}

pub struct Header {
    /// Whether values come column by column, without their positions.
    pub is_array: bool,
    pub field: Field,
    pub symmetry: Symmetry,
    pub shape: [usize; 2],
    /// The lines of values that should follow.
    pub count: u128,
}

const FORMATS: &[(&str, bool)] = &[("coordinate", false), ("array", true)];
const FIELDS: &[(&str, Field)] = &[
    ("real", Field::Real),
    ("double", Field::Real),
    ("integer", Field::Integer),
    ("unsigned-integer", Field::Integer),
    ("pattern", Field::Pattern),
];
const SYMMETRIES: &[(&str, Symmetry)] = &[
    ("general", Symmetry::General),
    ("symmetric", Symmetry::Symmetric),
    ("skew-symmetric", Symmetry::Skew),
    // For real numbers it is the same.
    ("hermitian", Symmetry::Symmetric),
];

impl Header {
    pub fn read(lines: &mut Lines<'_>) -> io::Result<Self> {
        let banner = find_banner(lines)?;
        let &[object, format, field, symmetry] = &Vec::from_iter(words(&banner))[..] else {
            return Err(lines.fault(format!(
                "the banner needs four words, such as `matrix coordinate real general`, but has {}",
                excerpt(banner.trim_ascii())
            )));
        };
        choose(lines, "object", object, &[("matrix", ())])?;
        let is_array = choose(lines, "format", format, FORMATS)?;
        let field = choose(lines, "field", field, FIELDS)?;
        let symmetry = choose(lines, "symmetry", symmetry, SYMMETRIES)?;
        if field == Field::Pattern && (is_array || symmetry == Symmetry::Skew) {
            return Err(lines.fault("a pattern can be neither an array nor skew-symmetric"));
        }

        if !lines.advance_to_words()? {
            return Err(lines.fault("the file ends before the line with the matrix's size"));
        }
        let words = lines.words(&["rows", "columns", "entries"][..if is_array { 2 } else { 3 }])?;
        let size = |word| {
            let value = whole(word).map_err(|cause| lines.locate(cause))?;
            usize::try_from(value).map_err(|_| lines.fault(format!("{value} is not a size")))
        };
        let shape = [size(words[0])?, size(words[1])?];
        let [rows, columns] = shape.map(|len| len as u128);
        if symmetry != Symmetry::General && rows != columns {
            return Err(
                lines.fault(format!("a matrix with symmetry is square, not {rows} by {columns}"))
            );
        }
        let count = match symmetry {
            _ if !is_array => size(words[2])? as u128,
            Symmetry::General => rows * columns,
            Symmetry::Symmetric => rows * (rows + 1) / 2,
            Symmetry::Skew => rows * rows.saturating_sub(1) / 2,
        };
        Ok(Self { is_array, field, symmetry, shape, count })
    }
}

/// What follows `%%MatrixMarket`, in lower case. Only blank lines and comments may come before it.
fn find_banner(lines: &mut Lines<'_>) -> io::Result<Vec<u8>> {
    let mut is_empty = true;
    while lines.advance()? {
        let text = lines.text().to_ascii_lowercase();
        let marks = text.iter().take_while(|&&byte| byte == b'%').count();
        is_empty &= text.is_empty();
        match (&text[..], text[marks..].trim_ascii_start().strip_prefix(b"matrixmarket")) {
            (_, Some(rest)) if marks > 0 => return Ok(rest.to_vec()),
            ([] | [b'%', ..], _) => {}
            ([0x1f, 0x8b, ..], _) => {
                return Err(malformed("it is compressed with gzip: decompress it first"));
            }
            ([0xff, 0xfe, ..] | [0xfe, 0xff, ..], _) => {
                return Err(malformed("it is UTF-16: save it as UTF-8 or ASCII"));
            }
            _ => {
                let found = excerpt(lines.text());
                return Err(lines.fault(format!(
                    "expected the banner, `%%MatrixMarket matrix ..`, but found {found}"
                )));
            }
        }
    }
    Err(malformed(if is_empty { "the file is empty" } else { "it has no `%%MatrixMarket` banner" }))
}

fn choose<V: Copy>(
    lines: &Lines<'_>,
    what: &str,
    word: &[u8],
    choices: &[(&str, V)],
) -> io::Result<V> {
    let chosen = choices.iter().find(|(name, _)| name.as_bytes() == word);
    chosen.map(|&(_, value)| value).ok_or_else(|| {
        let names = Vec::from_iter(choices.iter().map(|&(name, _)| name)).join(", ");
        let cause =
            format!("the {what} {} is not one of those that are read: {names}", excerpt(word));
        // The format has complex numbers, but no tensor does.
        lines.locate(if word == b"complex" { refused(cause) } else { malformed(cause) })
    })
}
