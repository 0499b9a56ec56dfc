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
    end: Option<i128>,
    inclusive: bool,
    pub step: i128,
}

impl Span {
    /// The positions that it covers on an axis of length `len`, before stepping.
    #[inline]
    pub fn resolve(self, len: usize) -> Option<Range<usize>> {
        let len = len as i128;
        let absolute = |position: i128| if position < 0 { position + len } else { position };
        let start = absolute(self.start);
        let end = self.end.map_or(len, |end| absolute(end).saturating_add(self.inclusive.into()));
        let inside = (0..=len).contains(&start) && (0..=len).contains(&end);
        inside.then(|| start as usize..end.max(start) as usize)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.start, if self.inclusive { "=" } else { "" })?;
        self.end.map_or(Ok(()), |end| write!(f, "{end}"))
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
    fn range(start: i128, end: Option<i128>, inclusive: bool) -> Self {
        Self(Entry::Range(Span { start, end, inclusive, step: 1 }))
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
    <I> |r: Range<I>| Self::range(r.start.wide(), Some(r.end.wide()), false);
    <I> |r: RangeInclusive<I>| Self::range(r.start().wide(), Some(r.end().wide()), true);
    <I> |r: RangeFrom<I>| Self::range(r.start.wide(), None, false);
    <I> |r: RangeTo<I>| Self::range(0, Some(r.end.wide()), false);
    <I> |r: RangeToInclusive<I>| Self::range(0, Some(r.end.wide()), true);
    |_whole: RangeFull| Self::range(0, None, false);
    |_new: NewAxis| Self(Entry::NewAxis);
}
