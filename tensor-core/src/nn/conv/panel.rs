//! The inner loop of direct convolution, and the copies into and out of its panels.
//!
//! A *panel* is a row-major matrix, here as wide as two registers, with one filter or channel in each
//! column. The other factor is read one element at a time, through tables of offsets, so any
//! stride and dilation costs the same and no window is ever copied.
#![allow(unsafe_code)]

use crate::cpu::copy::{Strided, copy_box};
use crate::cpu::isa::Supported;
use crate::cpu::vector::Vector;
use crate::engine::plan::Plan;
use crate::{Expression, Float, Result, View, ViewMut};
use std::ops::Range;
use tensor_ir::lanes::{Simd, Task};

/// Twelve registers of sums, two of the panel and one element fit AVX2's sixteen.
const TILE_ROWS: usize = 6;

/// The offsets of the positions of a box, in row-major order.
#[derive(Default)]
pub(super) struct Offsets {
    /// None is greater than the last, so one check covers them all.
    list: Vec<usize>,
}

impl Offsets {
    /// Each axis is a length and a stride.
    pub fn new(first: usize, axes: &[(usize, usize)]) -> Self {
        let spread = |starts: Vec<usize>, &(len, stride): &(usize, usize)| {
            let mut list = Vec::with_capacity(starts.len() * len);
            for start in starts {
                list.extend((0..len).map(|i| start.saturating_add(stride.saturating_mul(i))));
            }
            list
        };
        Self { list: axes.iter().fold(vec![first], spread) }
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// The first `count`, and the greatest of all.
    pub fn first(&self, count: usize) -> (&[usize], usize) {
        (&self.list[..count], self.list.last().copied().unwrap_or(0))
    }
}

/// The matrix whose element `[i, k]` is `elements[rows[i] + columns[k]]`.
#[derive(Clone, Copy)]
pub(super) struct Scattered<'a, R> {
    pub elements: &'a [R],
    pub rows: &'a Offsets,
    pub columns: &'a Offsets,
}

/// The operations on panels, for one instruction set and compute type.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub isa: Supported,
    /// The columns of a panel.
    pub width: usize,
}

impl Panels {
    /// None without SIMD.
    pub fn new<R>(isa: Supported) -> Option<Self> {
        (isa.lanes() > 1).then(|| Self { isa, width: width::<R>(isa.lanes()) })
    }

    /// Multiplies the columns `terms` of `left` by `panel`, and adds row `i` of that to the row of
    /// `sums` that starts at element `targets[i]`. A sum has the same bits whatever the other rows.
    pub fn multiply<R: Float<Real = R>>(
        self,
        left: Scattered<R>,
        terms: Range<usize>,
        panel: &[R],
        sums: &mut [R],
        targets: &Offsets,
    ) {
        let (elements, width) = (left.elements, width::<R>(self.isa.lanes()));
        let [rows, columns, targets] = [left.rows, left.columns, targets].map(|all| &all.list[..]);
        let ([.., row], [.., column], [.., target]) = (rows, columns, targets) else { return };
        assert!(row.saturating_add(*column) < elements.len() && targets.len() == rows.len());
        assert!(target.saturating_add(width) <= sums.len() && terms.len() <= panel.len() / width);
        let product = Product { elements, rows, columns: &columns[terms], panel, targets };
        // SAFETY: those are the task's requirements.
        unsafe { self.isa.enter(&product, &(), sums.as_mut_ptr()) }
    }

    /// Copies `from` to the first columns of `panel`. Its last axis becomes those columns.
    pub fn pack<T: Float>(self, from: View<T>, panel: &mut [T::Real]) -> Result<()> {
        let (shape, columns) = self.shape_for(from.shape());
        let panel = ViewMut::from(&mut panel[..shape.iter().product()]).into_reshape_mut(shape)?;
        self.copy(from, panel.try_into_slice_axis_mut(-1, ..columns)?)
    }

    /// The inverse of [`pack`](Self::pack).
    pub fn unpack<T: Float>(self, panel: &[T::Real], to: ViewMut<T>) -> Result<()> {
        let (shape, columns) = self.shape_for(to.shape());
        let panel = View::from(&panel[..shape.iter().product()]).reshape(shape)?;
        self.copy(panel.try_slice_axis(-1, ..columns)?, to)
    }

    /// The shape of the panel that holds `shape`, and the columns that it uses.
    fn shape_for(self, shape: &[usize]) -> (Vec<usize>, usize) {
        let (&columns, rows) = shape.split_last().expect("a panel has columns");
        ([rows, &[self.width]].concat(), columns)
    }

    /// An assignment between equal shapes. Unless it converts it is planned here, which saves a small
    /// convolution up to a sixth of its time.
    pub fn copy<T: Float, U: Float>(self, from: View<T>, mut to: ViewMut<U>) -> Result<()> {
        assert_eq!(from.shape(), to.shape());
        if const { !T::DTYPE.is(U::DTYPE) } {
            return to.try_assign(from.cast::<U>());
        }
        if to.is_empty() {
            return Ok(());
        }
        let mut plan = Plan::default();
        plan.build(to.shape(), [from.raw(), to.raw()].into_iter(), to.raw());
        plan.pad_to(2);
        let rank = plan.shape().len();
        if let Some(adjacent) = plan.walks[0].strides[..rank - 1].iter().position(|&by| by == 1) {
            plan.move_axis(adjacent, rank - 2);
        }
        let [from, to] =
            [0, 1].map(|i| Strided { ptr: plan.walks[i].ptr, strides: &plan.walks[i].strides });
        // SAFETY: the plan walks the elements of both views, of which one is borrowed exclusively.
        unsafe { copy_box(self.isa, size_of::<T>(), plan.shape(), from, to) };
        Ok(())
    }
}

/// A value of `f64` is already two registers.
const fn width<R>(lanes: usize) -> usize {
    if lanes > 1 && size_of::<R>() == 4 { 2 * lanes } else { lanes }
}

/// Running it requires what [`Panels::multiply`] asserts, for the sums whose address it is given.
struct Product<'a, R> {
    elements: &'a [R],
    rows: &'a [usize],
    columns: &'a [usize],
    panel: &'a [R],
    targets: &'a [usize],
}

impl<R: Float<Real = R>> Task for Product<'_, R> {
    type Shared = ();
    type Own = *mut R;
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, _: &(), sums: *mut R) {
        // SAFETY: passed on from the caller; either back end has the lanes of a panel.
        unsafe {
            if const { size_of::<R>() == 4 } {
                self.tiles(isa.double(), sums);
            } else {
                self.tiles(isa, sums);
            }
        }
    }
}

impl<R: Float<Real = R>> Product<'_, R> {
    #[inline(always)]
    unsafe fn tiles<S: Simd>(&self, isa: S, sums: *mut R) {
        let (mut row, rows) = (0, self.targets.len());
        // SAFETY: each tile starts at a row that exists.
        unsafe {
            // One row fewer still hides the latency, so a few such tiles waste nothing.
            while row < rows && !(rows - row).is_multiple_of(TILE_ROWS) {
                self.tile::<S, { TILE_ROWS - 1 }>(isa, row, sums);
                row += TILE_ROWS - 1;
            }
            while row < rows {
                self.tile::<S, TILE_ROWS>(isa, row, sums);
                row += TILE_ROWS;
            }
        }
    }

    /// Computes `ROWS` rows, repeating the last if it must, and adds those that exist.
    #[inline(always)]
    #[allow(clippy::needless_range_loop, reason = "iterators are calls in an unoptimised build")]
    unsafe fn tile<S: Simd, const ROWS: usize>(&self, isa: S, first: usize, sums: *mut R) {
        let Self { elements, rows, columns, .. } = *self;
        let (count, mut starts) = (ROWS.min(rows.len() - first), [elements.as_ptr(); ROWS]);
        let (mut totals, mut done) = ([Vector::splat(isa, R::ZERO); ROWS], 0);
        macro_rules! step {
            ($($ahead:literal)*) => {$(
                let offset = *columns.get_unchecked(done + $ahead);
                let right = Vector::load(isa, self.panel.as_ptr().add((done + $ahead) * S::LANES));
                let mut i = 0;
                while i < ROWS {
                    let left = Vector::splat(isa, *starts[i].add(offset));
                    totals[i] = totals[i].plus_product(left, right);
                    i += 1;
                }
            )*};
        }
        // SAFETY: every offset, row of the panel and target was checked to be within its slice.
        unsafe {
            for i in 0..ROWS {
                starts[i] = starts[i].add(*rows.get_unchecked(first + i.min(count - 1)));
            }
            while done + 4 <= columns.len() {
                step!(0 1 2 3);
                done += 4;
            }
            while done < columns.len() {
                step!(0);
                done += 1;
            }
            for i in 0..ROWS {
                if i < count {
                    let to = sums.add(*self.targets.get_unchecked(first + i));
                    Vector::load(isa, to).plus(totals[i]).store(isa, to);
                }
            }
        }
    }
}
