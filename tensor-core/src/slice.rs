//! The [`s!`](crate::s) macro, and what it makes.

use std::fmt;
use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

/// Describes a slice, one entry for each leading axis. Later axes are kept whole.
///
/// | Entry | Takes |
/// | --- | --- |
/// | `i` | position `i`, and drops the axis |
/// | `a..b`, `a..=b`, `a..`, `..b`, `..` | that range |
/// | `range;step` | every `step`th of the range; a negative step starts from its end |
/// | [`NewAxis`](crate::NewAxis) | nothing, and adds an axis of length 1 |
///
/// Any integer type will do, and a negative position counts from the end. It reads like ndarray's
/// macro: unlike in NumPy, `1..4;-1` is positions 3, 2, 1, and a bound out of range is refused.
///
/// ```
/// use tensor_core::{Tensor, s};
///
/// let x = Tensor::from([[0, 1, 2, 3], [4, 5, 6, 7]]);
/// assert_eq!(x.slice(s![-1, ..;2]).to_vec(), [4, 6]);
/// assert_eq!(x.slice(s![0, 1..;-1]).to_vec(), [3, 2, 1]);
/// ```
#[macro_export]
macro_rules! s {
    ($($entry:expr $(; $step:expr)?),* $(,)?) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let entries: [$crate::Slice; _] = [$($crate::Slice::from($entry)$(.step_by($step))?),*];
        entries
    }};
}

/// An entry of [`s!`](crate::s) that adds an axis of length 1.
#[derive(Clone, Copy, Debug)]
pub struct NewAxis;

/// One entry of [`s!`](crate::s). For a rank known only at run time, collect them in a `Vec`,
/// using `Slice::from`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice(pub(crate) Entry);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    Index(i128),
    Range(Span),
    NewAxis,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    start: i128,
    end: i128,
    ending: Ending,
    pub step: i128,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Ending {
    Before,
    With,
    /// With the axis, whatever `end` is.
    Open,
}

impl Span {
    /// The first position that it takes on an axis of length `len`, and how many it takes: `(0, 0)`
    /// if it is empty, and `None` if it is out of bounds or its step is 0.
    #[inline(always)]
    pub fn resolve(&self, len: usize) -> Option<(usize, usize)> {
        // A negative bound wraps to past the end of any axis.
        let bound = |position: i128, more: bool| {
            let position = isize::try_from(position).ok()?;
            let from_start = if position < 0 { position + len as isize } else { position };
            Some((from_start as usize).wrapping_add(more.into())).filter(|&bound| bound <= len)
        };
        let start = bound(self.start, false)?;
        let end = match self.ending {
            Ending::Open => len,
            ending => bound(self.end, ending == Ending::With)?,
        };
        let covered = end.saturating_sub(start);
        let count = match self.step {
            0 => return None,
            1 | -1 => covered,
            step => covered.div_ceil(step.unsigned_abs().try_into().unwrap_or(usize::MAX)),
        };
        Some(match count {
            0 => (0, 0),
            _ if self.step < 0 => (end - 1, count),
            _ => (start, count),
        })
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { start, end, .. } = self;
        match self.ending {
            Ending::Before => write!(f, "{start}..{end}"),
            Ending::With => write!(f, "{start}..={end}"),
            Ending::Open => write!(f, "{start}.."),
        }
    }
}

impl Slice {
    /// Takes every `step`th position of a range. A negative step starts from the range's end.
    ///
    /// # Panics
    /// If this entry is not a range. A step of 0 is refused when the slice is taken.
    #[track_caller]
    #[inline]
    pub fn step_by(self, step: impl Position) -> Self {
        let Entry::Range(span) = self.0 else { panic!("only a range can have a step") };
        Self(Entry::Range(Span { step: step.wide(), ..span }))
    }

    #[inline]
    fn range(start: i128, end: i128, ending: Ending) -> Self {
        Self(Entry::Range(Span { start, end, ending, step: 1 }))
    }
}

/// The integer types.
#[diagnostic::on_unimplemented(message = "a position or step must be an integer, not `{Self}`")]
pub trait Position: Copy {
    /// The same value, or one that is as surely out of range.
    fn wide(self) -> i128;
}

macro_rules! positions {
    ($($ty:ty)*) => {$(
        impl Position for $ty {
            #[inline]
            fn wide(self) -> i128 {
                self.try_into().unwrap_or(i128::MAX)
            }
        }
    )*};
}
positions!(i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize);

macro_rules! conversions {
    ($($(<$I:ident>)? |$value:ident: $ty:ty| $slice:expr;)*) => {$(
        impl$(<$I: Position>)? From<$ty> for Slice {
            #[inline]
            fn from($value: $ty) -> Self {
                $slice
            }
        }
    )*};
}

conversions! {
    <I> |index: I| Self(Entry::Index(index.wide()));
    <I> |r: Range<I>| Self::range(r.start.wide(), r.end.wide(), Ending::Before);
    <I> |r: RangeInclusive<I>| Self::range(r.start().wide(), r.end().wide(), Ending::With);
    <I> |r: RangeFrom<I>| Self::range(r.start.wide(), 0, Ending::Open);
    <I> |r: RangeTo<I>| Self::range(0, r.end.wide(), Ending::Before);
    <I> |r: RangeToInclusive<I>| Self::range(0, r.end.wide(), Ending::With);
    |_whole: RangeFull| Self::range(0, 0, Ending::Open);
    |_new: NewAxis| Self(Entry::NewAxis);
}
