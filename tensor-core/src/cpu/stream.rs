//! Where a fused loop finds its operands, and the passes that it makes over them.

use crate::engine::plan::Walk;
use std::mem::MaybeUninit;

/// The most lanes in one pass of a loop.
pub const MAX_LANES: usize = 64;

/// How the loop reads or writes one operand.
///
/// The lanes for `column` of `row` start at `ptr + row * row_stride + column * step`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stream {
    pub ptr: *mut u8,
    /// In bytes, and wrapped if it is negative. [`Steps`] says what it can be.
    pub step: usize,
    /// In bytes.
    pub row_stride: isize,
}

impl Stream {
    /// Adjacent elements of `size` bytes.
    #[inline]
    pub fn flat(ptr: *mut u8, size: usize) -> Self {
        Self { ptr, step: size, row_stride: 0 }
    }

    /// The address of the lanes for `column` of `row`.
    #[inline(always)]
    pub fn at(self, row: usize, column: usize) -> *mut u8 {
        let row = self.ptr.wrapping_offset((row as isize).wrapping_mul(self.row_stride));
        row.wrapping_add(column.wrapping_mul(self.step))
    }

    /// The stream whose rows start so many of this one's rows and columns apart.
    #[inline(always)]
    pub fn with_rows_apart(self, rows: usize, columns: usize) -> Self {
        Self {
            row_stride: self.at(rows, columns).addr().wrapping_sub(self.ptr.addr()) as isize,
            ..self
        }
    }
}

/// Moves each stream on by some rows and columns, which are wrapped if they are negative.
#[inline]
pub fn shift(streams: &mut [Stream], rows: usize, columns: usize) {
    streams.iter_mut().for_each(|stream| stream.ptr = stream.at(rows, columns));
}

/// Moves the streams of some operands so many steps along an axis of their plan.
#[inline(always)]
pub fn advance(streams: &mut [Stream], walks: &[Walk], axis: usize, steps: isize) {
    for (stream, walk) in streams.iter_mut().zip(walks) {
        stream.ptr = stream.ptr.wrapping_offset(walk.bytes_along(axis, steps));
    }
}

/// Lends `work` the streams from some row and column on.
#[inline(always)]
pub fn shifted(
    streams: &mut [Stream],
    [row, column]: [usize; 2],
    work: impl FnOnce(&mut [Stream]),
) {
    shift(streams, row, column);
    work(streams);
    shift(streams, row.wrapping_neg(), column.wrapping_neg());
}

/// The steps that a loop's inputs can have, from the fewest. Outputs are adjacent, except in the portable loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Steps {
    /// The size of an element.
    Adjacent,
    /// That, or 0 if every pass of a row reads the same adjacent lanes, which hold one value.
    Spread,
    /// The same, but a step of 0 may be that of a column in place, which has only one element for each row.
    Columns,
    /// Those, and any that [`is_spaced`], for which an input needs only its own elements. Only
    /// [some loops](super::repertoire::takes_spaced) take these, and the portable one, which takes any.
    Spaced,
}

/// Whether a back end can load elements of `size` bytes that are so many elements apart.
#[inline(always)]
pub const fn is_spaced(size: usize, distance: isize) -> bool {
    distance == 0 || (size >= 4 && matches!(distance, -1 | 2))
}

/// How much one call of the loop computes.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// At least 1.
    pub rows: usize,
    /// At least 1. If they are less than one pass, the streams are padded to one. Any other ragged
    /// end is a pass that overlaps its neighbour.
    pub columns: usize,
    /// What the inputs' steps can be.
    pub steps: Steps,
    /// Whether outputs that are not read are stored past the cache. Every pass of those is aligned
    /// to its size or to 64 bytes.
    pub bypass_cache: bool,
    /// How many rows and columns ahead to prefetch each stream.
    pub lookahead: Option<[u16; 2]>,
    /// Whether to take square roots by other means, where the back end has them. The loop sets it.
    pub spares_divider: bool,
    /// Bit `k` is set if the loop loads the result of its costly operation `k`, which was
    /// [hoisted](super::hoist), from stream `k` from the end. Such streams follow the outputs. Each input
    /// may then be [spread](Steps::Spread).
    pub hoisted: u32,
}

impl Extent {
    /// Operands that the cache holds.
    #[inline(always)]
    pub const fn new(rows: usize, columns: usize, steps: Steps) -> Self {
        Self {
            rows,
            columns,
            steps,
            bypass_cache: false,
            lookahead: None,
            spares_divider: false,
            hoisted: 0,
        }
    }
}

/// Runs `$body` for each pass of an [`Extent`]. It is expanded once, so a ragged end costs no code.
/// The loops are plain, because iterators are calls in an unoptimised build.
///
/// Unless the formula [can repeat](crate::engine::node::Facts::can_repeat), that end comes first, and
/// is stored [`beneath`] its neighbour, which has its first `$shared` lanes. Coming last, it would
/// load from a part of the latest store, which stalls the processor.
macro_rules! for_each_pass {
    ($extent:expr, $lanes:expr, $can_repeat:expr, |$row:ident, $column:ident, $shared:ident| $body:block) => {
        let last = $extent.columns.saturating_sub($lanes);
        let overlap = if $can_repeat { 0 } else { last.wrapping_neg() % $lanes };
        let mut $row = 0;
        loop {
            let (mut $column, mut $shared) = (if overlap == 0 { 0 } else { last }, overlap);
            loop {
                loop {
                    $body
                    $column += $lanes;
                    if $column > last {
                        break;
                    }
                }
                if $can_repeat && $column < $extent.columns {
                    $column = last;
                } else if $shared != 0 {
                    ($column, $shared) = (0, 0);
                } else {
                    break;
                }
            }
            $row += 1;
            if $row == $extent.rows {
                break;
            }
        }
    };
}
pub(super) use for_each_pass;

/// Has `store` write a pass of `lanes` elements at `to`, and puts back the first `shared`.
///
/// # Safety
/// The whole pass that ends with those is readable and writable. It need not be initialised.
#[inline(always)]
pub unsafe fn beneath<T>(to: *mut T, lanes: usize, shared: usize, store: impl FnOnce()) {
    #[repr(align(64))]
    struct Kept<T>(#[allow(dead_code, reason = "it is only room")] [T; MAX_LANES]);

    let mut kept = MaybeUninit::<Kept<T>>::uninit();
    // SAFETY: the caller's promise. Copying that whole pass takes no mask.
    unsafe {
        let neighbour = to.add(shared).sub(lanes);
        neighbour.copy_to_nonoverlapping(kept.as_mut_ptr().cast(), lanes);
        store();
        neighbour.copy_from_nonoverlapping(kept.as_ptr().cast(), lanes);
    }
}
