//! Printing tensors as nested, aligned rows.

use super::{Tensor, View, ViewMut};
use crate::{Device, Element, Result};
use std::fmt::{self, Formatter};

/// With more elements than this, only the ends of each long axis are shown, unless `{:#}` asks.
pub const WHOLE_UP_TO: usize = 1000;
/// Positions shown at each end.
const EDGE: usize = 3;

/// The positions that are shown of a list of `len`, and `None` for the gap between its ends.
pub fn shown(len: usize, elides: bool) -> impl Iterator<Item = Option<usize>> {
    let gap = if elides && len > 2 * EDGE { EDGE..len - EDGE } else { len..len };
    (0..gap.start)
        .map(Some)
        .chain((!gap.is_empty()).then_some(None))
        .chain((gap.end..len).map(Some))
}

enum Piece {
    Punctuation(String),
    Element(String),
}

/// Lays out the rows. It reads only the elements that it shows, whatever the device.
struct Printer<'f, T> {
    pieces: Vec<Piece>,
    elides: bool,
    element: &'f dyn Fn(&T) -> String,
}

impl<T: Element> Printer<'_, T> {
    fn push<D: Device>(&mut self, view: View<T, D>, depth: usize) -> Result<()> {
        let Some(&len) = view.shape().first() else {
            self.pieces.push(Piece::Element((self.element)(&view.try_item()?)));
            return Ok(());
        };
        let separator = match view.rank() - 1 {
            0 => ", ".to_owned(),
            inner => format!(",{}{}", "\n".repeat(inner), " ".repeat(depth + 1)),
        };
        self.pieces.push(Piece::Punctuation("[".into()));
        for position in shown(len, self.elides) {
            if position != Some(0) {
                self.pieces.push(Piece::Punctuation(separator.clone()));
            }
            match position {
                Some(position) => self.push(view.try_slice_axis(0, position)?, depth + 1)?,
                None => self.pieces.push(Piece::Punctuation("...".into())),
            }
        }
        self.pieces.push(Piece::Punctuation("]".into()));
        Ok(())
    }
}

fn print<T: Element, D: Device>(
    view: View<T, D>,
    whole: bool,
    f: &mut Formatter<'_>,
    element: &dyn Fn(&T) -> String,
) -> fmt::Result {
    if view.is_empty() {
        return f.write_str("[]");
    }
    let mut printer =
        Printer { pieces: Vec::new(), elides: !whole && view.len() > WHOLE_UP_TO, element };
    if let Err(error) = printer.push(view, 0) {
        return write!(f, "<unreadable: {error}>");
    }
    let widths = printer.pieces.iter().map(|piece| match piece {
        Piece::Element(text) if view.rank() > 1 => text.len(),
        _ => 0,
    });
    let width = widths.chain(f.width()).max().unwrap_or(0);
    printer.pieces.iter().try_for_each(|piece| match piece {
        Piece::Punctuation(text) => f.write_str(text),
        Piece::Element(text) => write!(f, "{text:>width$}"),
    })
}

macro_rules! printing {
    ($($ty:ty),*) => {$(
        /// Nested rows. Precision and width apply to each element. Past 1000 elements only the
        /// ends of each axis are shown, unless the format is `{:#}`.
        impl<T: Element, D: Device> fmt::Display for $ty {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                let precision = f.precision().filter(|_| T::DTYPE.kind() == tensor_ir::Kind::Float);
                print(self.view(), f.alternate(), f, &|value| match precision {
                    Some(digits) => format!("{value:.digits$}"),
                    None => format!("{value}"),
                })
            }
        }

        /// Nested rows, then the shape, element type and device.
        impl<T: Element, D: Device> fmt::Debug for $ty {
            fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
                let precision = f.precision().filter(|_| T::DTYPE.kind() == tensor_ir::Kind::Float);
                print(self.view(), false, f, &|value| match precision {
                    Some(digits) => format!("{value:.digits$?}"),
                    None => format!("{value:?}"),
                })?;
                write!(f, ", shape={:?}, dtype={}, device={:?}", self.shape(), T::DTYPE, self.device())
            }
        }
    )*};
}
printing!(Tensor<T, D>, View<'_, T, D>, ViewMut<'_, T, D>);
