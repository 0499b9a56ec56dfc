//! Shapes and strides, apart from any memory.

use crate::{DType, Error, Result};
use std::ops::Range;
use tensor_ir::Type;

pub use crate::MAX_RANK;

/// Most layouts have no more axes than this.
const FEW_AXES: usize = MAX_RANK / 2;

/// A shape with a stride, in elements, for each axis.
///
/// # Invariants
/// 1. The product of the lengths other than 0, in bytes, fits an `isize`.
/// 2. Entries past the rank are 0, so that shapes compare as whole arrays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    shape: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
    len: usize,
    rank: u32,
    order: Order,
}

/// How a layout's elements lie. If it were a byte, each move of a tensor would be cut into pieces that stall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
enum Order {
    Other,
    /// Adjacent and in row-major order, but it is empty, or an axis of length 1 has another stride.
    RowMajor,
    /// Exactly as in a new tensor that is not empty.
    Plain,
}

impl Order {
    #[inline(always)]
    fn of_new(len: usize) -> Self {
        if len == 0 { Self::RowMajor } else { Self::Plain }
    }
}

impl Layout {
    /// Rank 0: a single element. A constant would be copied by a call.
    #[inline(always)]
    pub const fn scalar() -> Self {
        Self { shape: [0; MAX_RANK], strides: [0; MAX_RANK], len: 1, rank: 0, order: Order::Plain }
    }

    /// That of a slice, which needs no checks.
    #[inline(always)]
    pub fn of_slice<T: Type>(elements: &[T]) -> Self {
        let mut layout = Self {
            len: elements.len(),
            rank: 1,
            order: Order::of_new(elements.len()),
            ..Self::scalar()
        };
        (layout.shape[0], layout.strides[0]) = (elements.len(), 1);
        layout
    }

    /// The dense layout of `shape` whose last axis is the fastest.
    #[inline]
    pub fn row_major(shape: &[usize], dtype: DType) -> Result<Self> {
        let mut layout = Self::scalar();
        layout.set_row_major(shape.iter().copied(), dtype)?;
        Ok(layout)
    }

    /// As [`row_major`](Self::row_major), in place.
    #[inline]
    pub fn set_row_major(
        &mut self,
        shape: impl Iterator<Item = usize>,
        dtype: DType,
    ) -> Result<()> {
        self.set_axes(shape.map(|len| (len, 0)), dtype)?;
        let mut stride = 1;
        for axis in (0..self.rank()).rev() {
            self.strides[axis] = stride;
            stride *= self.shape[axis].max(1) as isize;
        }
        self.order = Order::of_new(self.len);
        Ok(())
    }

    /// The layout with the given length and stride on each axis.
    #[inline]
    pub fn from_axes(axes: impl IntoIterator<Item = (usize, isize)>, dtype: DType) -> Result<Self> {
        let mut layout = Self::scalar();
        layout.set_axes(axes, dtype)?;
        Ok(layout)
    }

    /// As [`from_axes`](Self::from_axes), in place: moving a layout takes longer than making one.
    /// An error leaves it a scalar.
    #[inline]
    pub fn set_axes(
        &mut self,
        axes: impl IntoIterator<Item = (usize, isize)>,
        dtype: DType,
    ) -> Result<()> {
        (self.shape, self.strides) = ([0; MAX_RANK], [0; MAX_RANK]);
        let mut rank = 0;
        for axis in axes {
            if rank < MAX_RANK {
                (self.shape[rank], self.strides[rank]) = axis;
            }
            rank += 1;
        }
        self.rank = rank.min(MAX_RANK) as u32;
        let bytes =
            self.shape().iter().fold(dtype.size(), |bytes, &len| bytes.saturating_mul(len.max(1)));
        if rank > MAX_RANK || bytes > isize::MAX as usize {
            return Err(std::mem::replace(self, Self::scalar()).too_large(rank, dtype));
        }
        self.summarise();
        Ok(())
    }

    #[cold]
    fn too_large(&self, rank: usize, dtype: DType) -> Error {
        if rank > MAX_RANK {
            Error::Rank { rank }
        } else {
            Error::Overflow { shape: self.shape().to_vec(), dtype }
        }
    }

    /// Works out the fields that follow from the axes.
    #[inline]
    fn summarise(&mut self) {
        let (mut inner, mut is_row_major, mut is_plain) = (1, true, true);
        for (len, stride) in self.axes().rev() {
            is_row_major &= len == 1 || stride == inner as isize;
            is_plain &= stride == inner as isize;
            inner *= len;
        }
        self.len = inner;
        self.order = match (is_plain && inner != 0, is_row_major || inner == 0) {
            (true, _) => Order::Plain,
            (_, true) => Order::RowMajor,
            _ => Order::Other,
        };
    }

    /// Makes a scalar's layout equal to another. Most have so few axes that this is faster than a move.
    #[inline]
    pub(crate) fn copy_over_scalar(&mut self, other: &Self) {
        debug_assert!(*self == Self::scalar());
        self.shape[..FEW_AXES].copy_from_slice(&other.shape[..FEW_AXES]);
        self.strides[..FEW_AXES].copy_from_slice(&other.strides[..FEW_AXES]);
        (self.len, self.rank, self.order) = (other.len, other.rank, other.order);
        if other.rank() > FEW_AXES {
            *self = *other;
        }
    }

    /// Starts to replace the axes from `first` on by parts of them, in place.
    #[inline(always)]
    pub(super) fn cut_from(&mut self, first: usize) -> Cut<'_> {
        let (shape, strides) = (self.shape, self.strides);
        Cut { layout: self, shape, strides, taken: first, kept: first }
    }

    /// Gives an axis a length that is no greater than it has.
    #[inline]
    pub(super) fn shorten(&mut self, axis: usize, len: usize) {
        self.shape[axis] = len;
        self.summarise();
    }

    /// Swaps two axes.
    #[inline]
    pub fn swap_axes(&mut self, first: usize, second: usize) {
        let rank = self.rank();
        self.shape[..rank].swap(first, second);
        self.strides.swap(first, second);
        self.summarise();
    }

    /// The length of each axis.
    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank()]
    }

    /// The stride of each axis.
    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank()]
    }

    /// The length and stride of each axis.
    #[inline]
    pub fn axes(
        &self,
    ) -> impl DoubleEndedIterator<Item = (usize, isize)> + ExactSizeIterator + Clone {
        self.shape().iter().copied().zip(self.strides().iter().copied())
    }

    /// The number of axes.
    #[inline]
    pub fn rank(&self) -> usize {
        (self.rank as usize).min(MAX_RANK)
    }

    /// The number of elements.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// The number of elements, with those that broadcasting repeats counted once.
    #[inline]
    pub fn distinct_len(&self) -> usize {
        self.axes().map(|(len, stride)| if stride == 0 { len.min(1) } else { len }).product()
    }

    /// Whether some axis has length 0.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether the elements are adjacent and in row-major order.
    #[inline]
    pub fn is_row_major(&self) -> bool {
        self.order != Order::Other
    }

    /// Whether it is not empty, and is what [`row_major`](Self::row_major) gives.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.order == Order::Plain
    }

    /// Whether the shapes are equal.
    #[inline]
    pub fn same_shape(&self, other: &Self) -> bool {
        // A fold has no early exits, where `==` would call `memcmp`.
        let differing =
            |axes: Range<usize>| axes.fold(0, |bits, i| bits | (self.shape[i] ^ other.shape[i]));
        self.rank == other.rank
            && differing(0..2) == 0
            && (self.rank <= 2 || differing(2..MAX_RANK) == 0)
    }

    /// Whether the shapes are equal and have few axes, which takes little code to see.
    #[inline(always)]
    pub(super) fn same_small_shape(&self, other: &Self) -> bool {
        let is_same = |axis: usize| self.shape[axis] == other.shape[axis];
        self.rank == other.rank && other.rank() <= FEW_AXES && (0..FEW_AXES).all(is_same)
    }

    /// The position of `axis`, which counts from the end if it is negative.
    #[inline]
    pub fn axis(&self, axis: isize) -> Result<usize> {
        resolve(axis as i128, self.rank())
            .ok_or_else(|| Error::Axis { axis, shape: self.shape().to_vec() })
    }

    /// The offset, in elements, of one element.
    #[inline(always)]
    pub fn offset(&self, index: &[usize]) -> Result<isize> {
        // Given the address of the index itself, the call would keep that in memory.
        self.checked_offset(index).ok_or_else(|| self.bad_index(index.to_vec()))
    }

    /// The same, for a loop that should have no way on from an error.
    #[inline(always)]
    #[track_caller]
    pub fn offset_or_panic(&self, index: &[usize]) -> isize {
        #[cold]
        #[track_caller]
        fn fail(layout: &Layout, index: Vec<usize>) -> ! {
            panic!("{}", layout.bad_index(index))
        }
        let Some(offset) = self.checked_offset(index) else { fail(self, index.to_vec()) };
        offset
    }

    #[inline(always)]
    fn checked_offset(&self, index: &[usize]) -> Option<isize> {
        let (mut offset, mut is_within) = (0isize, index.len() == self.rank as usize);
        // With no way out before the end, every load can move out of the caller's loop.
        for (axis, &position) in index.iter().enumerate().take(MAX_RANK) {
            is_within &= position < self.shape[axis];
            offset = offset.wrapping_add((position as isize).wrapping_mul(self.strides[axis]));
        }
        is_within.then_some(offset)
    }

    #[cold]
    fn bad_index(&self, index: Vec<usize>) -> Error {
        let shape = self.shape().to_vec();
        match index.iter().zip(&shape).position(|(i, len)| i >= len) {
            Some(axis) if index.len() == shape.len() => {
                Error::Index { index: index[axis] as i128, axis, shape }
            }
            _ => Error::Shape(format!("index {index:?} does not have the rank of shape {shape:?}")),
        }
    }

    /// Whether NumPy's rules stretch this shape to that of `whole`.
    #[inline]
    pub fn stretches_to(&self, whole: &Self) -> bool {
        let fits = |own: usize, other: usize| {
            self.shape[own] == whole.shape[other] || self.shape[own] == 1
        };
        match (self.rank, whole.rank) {
            (2, 2) => fits(0, 0) && fits(1, 1),
            (1, 2) => fits(0, 1),
            (1, 1) => fits(0, 0),
            _ => self.broadcasts_to(whole.shape()),
        }
    }

    /// Whether NumPy's rules stretch this shape to `shape`.
    #[inline]
    pub fn broadcasts_to(&self, shape: &[usize]) -> bool {
        let mut pairs = self.shape().iter().rev().zip(shape.iter().rev());
        self.rank() <= shape.len() && pairs.all(|(&own, &target)| own == target || own == 1)
    }

    /// The stride along `axis` once it is stretched to a shape of `rank` axes.
    #[inline]
    pub fn broadcast_stride(&self, axis: usize, rank: usize) -> isize {
        match (axis + self.rank()).checked_sub(rank) {
            Some(own) if self.shape[own] != 1 => self.strides[own],
            _ => 0,
        }
    }

    /// Its strides from row to row and from column to column once it is stretched to `whole`, whose
    /// axes but the last all count as rows. There are none if those are unevenly spaced.
    #[inline]
    pub fn as_rows_of(&self, whole: &Self) -> Option<[isize; 2]> {
        let stretched = |axis: usize| if self.shape[axis] == 1 { 0 } else { self.strides[axis] };
        match (self.rank, whole.rank) {
            (2, 2) => Some([stretched(0), stretched(1)]),
            (1, _) => Some([0, stretched(0)]),
            _ => self.as_merged_rows_of(whole),
        }
    }

    fn as_merged_rows_of(&self, whole: &Self) -> Option<[isize; 2]> {
        let (shape, rank) = (whole.shape(), whole.rank());
        let (&columns, outer) = shape.split_last()?;
        if self.is_row_major() && self.len == whole.len && columns > 1 {
            return Some([columns as isize, 1]);
        }
        let (mut down, mut rows) = (None, 1);
        for (axis, &len) in outer.iter().enumerate().rev().filter(|&(_, &len)| len > 1) {
            let stride = self.broadcast_stride(axis, rank);
            if down.get_or_insert(stride).checked_mul(rows) != Some(stride) {
                return None;
            }
            rows *= len as isize;
        }
        Some([down.unwrap_or(0), self.broadcast_stride(rank - 1, rank)])
    }

    /// The row-major layout of the shape that NumPy's rules give all of `layouts` together.
    pub fn broadcast<'a>(
        layouts: impl Iterator<Item = &'a Layout> + Clone,
        dtype: DType,
    ) -> Result<Self> {
        let (mut shape, mut rank) = ([1; MAX_RANK], 0);
        for layout in layouts.clone() {
            rank = rank.max(layout.rank());
            for (joint, &own) in shape.iter_mut().rev().zip(layout.shape().iter().rev()) {
                if *joint == 1 {
                    *joint = own;
                } else if own != 1 && own != *joint {
                    return Err(layout.clash_among(layouts));
                }
            }
        }
        Self::row_major(&shape[MAX_RANK - rank..], dtype)
    }

    /// Names the operand that this one clashes with, rather than a shape that no operand has.
    #[cold]
    fn clash_among<'a>(&self, mut layouts: impl Iterator<Item = &'a Layout>) -> Error {
        let clashes = |other: &&Layout| {
            let mut pairs = self.shape().iter().rev().zip(other.shape().iter().rev());
            pairs.any(|(&a, &b)| a != b && a != 1 && b != 1)
        };
        let left = layouts.find(clashes).map_or_else(Vec::new, |other| other.shape().to_vec());
        Error::Broadcast { left, right: self.shape().to_vec() }
    }
}

/// A layout whose axes are being replaced. It is valid again after [`finish`](Self::finish), if no
/// axis that was kept is longer than the one taken for it.
pub(super) struct Cut<'a> {
    layout: &'a mut Layout,
    shape: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
    taken: usize,
    kept: usize,
}

impl Cut<'_> {
    /// The shape before the cut.
    #[cold]
    pub fn old_shape(&self) -> Vec<usize> {
        self.shape[..self.layout.rank()].to_vec()
    }

    /// The position, length and stride of the next old axis.
    #[inline(always)]
    pub fn take(&mut self) -> Option<(usize, usize, isize)> {
        let axis = self.taken;
        self.taken += 1;
        (axis < self.layout.rank()).then(|| (axis, self.shape[axis], self.strides[axis]))
    }

    /// Adds a new axis.
    #[inline(always)]
    pub fn keep(&mut self, len: usize, stride: isize) {
        if self.kept < MAX_RANK {
            (self.layout.shape[self.kept], self.layout.strides[self.kept]) = (len, stride);
        }
        self.kept += 1;
    }

    /// Keeps the old axes that are left.
    #[inline(always)]
    pub fn finish(mut self) -> Result<()> {
        if self.kept != self.taken {
            while let Some((_, len, stride)) = self.take() {
                self.keep(len, stride);
            }
            let (rank, old_rank) = (self.kept, self.layout.rank());
            if rank > MAX_RANK {
                return Err(Error::Rank { rank });
            }
            while self.kept < old_rank {
                self.keep(0, 0);
            }
            self.layout.rank = rank as u32;
        }
        self.layout.summarise();
        Ok(())
    }
}

/// A position among `len`, counted from the end if it is negative.
#[inline]
pub fn resolve(position: i128, len: usize) -> Option<usize> {
    let absolute = if position < 0 { position + len as i128 } else { position };
    usize::try_from(absolute).ok().filter(|&absolute| absolute < len)
}

/// The product of some lengths. It saturates, which no shape accepts.
#[inline]
pub(crate) fn volume<const AXES: usize>(lens: [usize; AXES]) -> usize {
    lens.into_iter().fold(1, usize::saturating_mul)
}

/// The index of the element at a row-major `position`.
pub(crate) fn unravel(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = shape.to_vec();
    for entry in index.iter_mut().rev() {
        (*entry, position) = (position % *entry, position / *entry);
    }
    index
}
