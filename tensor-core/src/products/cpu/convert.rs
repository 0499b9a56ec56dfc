//! Copies blocks between an operand and the buffers that hold it in its compute type.

use crate::Float;
use crate::cpu::copy::{Strided, copy_box};
use crate::cpu::isa::Supported;
use crate::products::Matrix;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use tensor_ir::lanes::{Scalar, Simd, Task};

/// Copies `shape` elements from `F` to `T`, which have the same compute type.
///
/// # Safety
/// `from` is readable and `to` writable over the shape, and they do not overlap. The rows of one
/// of them are adjacent elements.
pub unsafe fn convert<F: Float, T: Float>(
    isa: Supported,
    shape: [usize; 2],
    from: Matrix,
    to: Matrix,
) {
    const SIDE: usize = 64;
    // SAFETY: each step covers a part of the caller's block, or of the buffer that it has filled.
    unsafe {
        if const { F::DTYPE.is(T::DTYPE) } {
            return copy::<T>(isa, shape, from, to);
        }
        let rows = |shape, from, to| isa.enter(&Rows::<F, T>(PhantomData), &[from, to], shape);
        if from.across == 1 && to.across == 1 {
            return rows(shape, from, to);
        }
        let mut buffer = MaybeUninit::<[T::Real; SIDE * SIDE]>::uninit();
        let between = Matrix::rows(buffer.as_mut_ptr(), SIDE);
        for row in (0..shape[0]).step_by(SIDE) {
            for column in (0..shape[1]).step_by(SIDE) {
                let part = [SIDE.min(shape[0] - row), SIDE.min(shape[1] - column)];
                let (from, to) = (from.from::<F>(row, column), to.from::<T>(row, column));
                if to.across == 1 {
                    copy::<F>(isa, part, from, between);
                    rows(part, between, to);
                } else {
                    rows(part, from, between);
                    copy::<T>(isa, part, between, to);
                }
            }
        }
    }
}

/// # Safety
/// As [`copy_box`].
pub unsafe fn copy<T>(isa: Supported, shape: [usize; 2], from: Matrix, to: Matrix) {
    let from = Strided { ptr: from.ptr, strides: &[from.down, from.across] };
    let to = Strided { ptr: to.ptr, strides: &[to.down, to.across] };
    // SAFETY: passed on from the caller.
    unsafe { copy_box(isa, size_of::<T>(), &shape, from, to) }
}

/// [`convert`], where the rows of both sides are adjacent elements.
struct Rows<F, T>(PhantomData<(F, T)>);

impl<F: Float, T: Float> Task for Rows<F, T> {
    type Shared = [Matrix; 2];
    type Own = [usize; 2];
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, &[from, to]: &[Matrix; 2], [rows, columns]: [usize; 2]) {
        for row in 0..rows {
            let (from, to) = (from.at::<F>(row, 0), to.at::<T>(row, 0));
            let mut column = 0;
            // SAFETY: these elements are in the row.
            unsafe {
                while column + S::LANES <= columns {
                    isa.store(to.add(column), isa.load(from.add(column)));
                    column += S::LANES;
                }
                if (1..columns).contains(&column) {
                    let last = columns - S::LANES;
                    isa.store(to.add(last), isa.load(from.add(last)));
                } else {
                    for column in column..columns {
                        Scalar.store(to.add(column), Scalar.load(from.add(column)));
                    }
                }
            }
        }
    }
}
