//! Printing a matrix as rows of `column:value`.

use super::compressed::value_of;
use super::{Format, Sparse, SparseElement};
use crate::Device;
use crate::tensor::display::{WHOLE_UP_TO, shown};
use std::fmt::{self, Formatter};

/// Writes a bracketed list of `len` items, or of those at its ends.
fn list(
    f: &mut Formatter<'_>,
    (len, elides): (usize, bool),
    separator: &str,
    item: &dyn Fn(&mut Formatter<'_>, usize) -> fmt::Result,
) -> fmt::Result {
    f.write_str("[")?;
    for place in shown(len, elides) {
        if place != Some(0) {
            f.write_str(separator)?;
        }
        match place {
            Some(place) => item(f, place)?,
            None => f.write_str("...")?,
        }
    }
    f.write_str("]")
}

impl<T: SparseElement, F: Format, D: Device> Sparse<T, F, D> {
    /// The column and the entry number of each entry in `row`.
    fn row_entries(&self, row: usize) -> Vec<(usize, usize)> {
        let structure = &self.stored.structure;
        if F::BY_ROWS {
            let columns = structure.line(row).iter().map(|&column| column as usize);
            return columns.zip(structure.entries(row)).collect();
        }
        let find = |column| Some((column, self.stored.find([column, row])?));
        (0..structure.lines()).filter_map(find).collect()
    }

    fn print(&self, f: &mut Formatter<'_>, whole: bool) -> fmt::Result {
        let elides = !whole && self.nnz().max(self.shape()[0]) > WHOLE_UP_TO;
        if !F::BY_ROWS && !elides {
            // Searching every column is only for the few rows that an elided matrix shows.
            return match self.to_csr() {
                Ok(by_rows) => by_rows.print(f, true),
                Err(error) => write!(f, "<unreadable: {error}>"),
            };
        }
        let values = match self.stored.host_values() {
            Ok(values) => values,
            Err(error) => return write!(f, "<unreadable: {error}>"),
        };
        list(f, (self.shape()[0], elides), ",\n ", &|f, row| {
            let entries = self.row_entries(row);
            list(f, (entries.len(), elides), ", ", &|f, place| {
                let (column, entry) = entries[place];
                write!(f, "{column}:")?;
                fmt::Display::fmt(&value_of(values.as_deref(), entry), f)
            })
        })
    }
}

/// A list of `column:value` for each row. Precision and width apply to each value. Past 1000 rows
/// or entries only the ends are shown, unless the format is `{:#}`.
impl<T: SparseElement, F: Format, D: Device> fmt::Display for Sparse<T, F, D> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.print(f, f.alternate())
    }
}

/// The rows, then the shape, number of entries, format, element type and device.
impl<T: SparseElement, F: Format, D: Device> fmt::Debug for Sparse<T, F, D> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.print(f, false)?;
        let format = if F::BY_ROWS { "csr" } else { "csc" };
        let kind = if self.is_pattern() { " pattern" } else { "" };
        write!(f, ", shape={:?}, nnz={}, format={format}{kind}", self.shape(), self.nnz())?;
        write!(f, ", dtype={}, device={:?}", T::DTYPE, self.device())
    }
}
