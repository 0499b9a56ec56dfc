//! The lines after the size line.

use super::header::{Field, Header, Symmetry};
use super::lines::Lines;
use super::numbers::{fitted, is_float, negated, real, whole};
use crate::Number;
use crate::cpu::buffer::push;
use crate::io::fault::{excerpt, malformed, refused};
use std::collections::HashSet;
use std::io;

/// What a file lists, checked against its header.
pub struct Entries<T> {
    pub header: Header,
    /// From 0. Both are empty for an array.
    pub rows: Vec<usize>,
    pub columns: Vec<usize>,
    /// Ones for a pattern.
    pub values: Vec<T>,
}

impl<T: Number> Entries<T> {
    /// Coordinates come with the mirror images that their symmetry implies; an array does not.
    pub fn read(lines: &mut Lines<'_>) -> io::Result<Self> {
        let header = Header::read(lines)?;
        if header.field == Field::Real && !is_float::<T>() {
            let wanted = T::DTYPE;
            return Err(refused(format!(
                "its elements are real, not {wanted}: read them as f64, and `cast` that"
            )));
        }
        let mut entries =
            Self { header, rows: Vec::new(), columns: Vec::new(), values: Vec::new() };
        let (declared, mut triangles) = (entries.header.count, Triangles::default());
        for found in 0..declared {
            if !lines.advance_to_words()? {
                return Err(lines.fault(format!(
                    "the file ends after {found} of the {declared} entries that it declares"
                )));
            }
            entries.read_line(lines, &mut triangles)?;
        }
        if lines.advance_to_words()? {
            return Err(lines.fault(format!(
                "there are more entries than the {declared} that the file declares: {}",
                excerpt(lines.text())
            )));
        }
        Ok(entries)
    }

    fn read_line(&mut self, lines: &Lines<'_>, triangles: &mut Triangles) -> io::Result<()> {
        let Header { is_array, field, symmetry, shape, .. } = self.header;
        let located = |cause| lines.locate(cause);
        let value = |word| match field {
            Field::Real => real(word).map_err(located),
            Field::Integer => whole(word).and_then(fitted).map_err(located),
            Field::Pattern => Ok(T::ONE),
        };
        if is_array {
            // Several on a line would look like a row, but fill a column.
            return Ok(push(&mut self.values, value(lines.words(&["value"])?[0])?)?);
        }
        let words = lines
            .words(&["row", "column", "value"][..if field == Field::Pattern { 2 } else { 3 }])?;
        let row = index("row", words[0], shape[0]).map_err(located)?;
        let column = index("column", words[1], shape[1]).map_err(located)?;
        let value = value(words[2])?;
        if symmetry == Symmetry::Skew && row == column && value != T::ZERO {
            return Err(
                lines.fault(format!("a skew-symmetric matrix has 0 on its diagonal, not {value}"))
            );
        }
        if symmetry == Symmetry::General || row == column {
            return self.push(row, column, value);
        }
        // A pattern is the same either way.
        if field != Field::Pattern && triangles.has_mirror_of(row, column, self) {
            let (row, column) = (row + 1, column + 1);
            return Err(lines.fault(format!(
                "both ({row}, {column}) and ({column}, {row}) are given, but the symmetry implies \
                 one from the other: list one triangle, or make the banner `general`"
            )));
        }
        self.push(row, column, value)?;
        self.push(column, row, mirrored(symmetry, value).map_err(located)?)
    }

    fn push(&mut self, row: usize, column: usize, value: T) -> io::Result<()> {
        push(&mut self.rows, row)?;
        push(&mut self.columns, column)?;
        Ok(push(&mut self.values, value)?)
    }
}

/// The value across the diagonal from `value`.
pub fn mirrored<T: Number>(symmetry: Symmetry, value: T) -> io::Result<T> {
    if symmetry == Symmetry::Skew { negated(value) } else { Ok(value) }
}

#[inline]
fn index(axis: &str, word: &[u8], len: usize) -> io::Result<usize> {
    match whole(word)? {
        index if (1..=len as i128).contains(&index) => Ok(index as usize - 1),
        index => {
            Err(malformed(format!("{axis} {index} is out of range: {axis}s count from 1 to {len}")))
        }
    }
}

/// Finds an entry that is given on both sides of the diagonal.
#[derive(Default)]
struct Triangles {
    first_is_lower: Option<bool>,
    /// The positions given. They are collected only if a file uses both triangles.
    given: HashSet<(usize, usize)>,
}

impl Triangles {
    fn has_mirror_of<T>(&mut self, row: usize, column: usize, earlier: &Entries<T>) -> bool {
        let first_is_lower = *self.first_is_lower.get_or_insert(row > column);
        if self.given.is_empty() {
            if first_is_lower == (row > column) {
                return false;
            }
            let positions = earlier.rows.iter().copied().zip(earlier.columns.iter().copied());
            self.given.extend(positions.filter(|(row, column)| (row > column) == first_is_lower));
        }
        self.given.insert((row, column));
        self.given.contains(&(column, row))
    }
}
