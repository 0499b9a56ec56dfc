//! Matrix products.
//!
//! `problem` checks the shapes and boils them down to one [`Product`], which is all that a device
//! has to compute. Half types are widened as they are read, summed in `f32` and rounded at most
//! once. The order of each sum depends on the shapes, the types, the strides and the instruction
//! set, and never on the number of threads.
#![allow(unsafe_code)]

mod cpu;
#[cfg(feature = "linalg")]
mod decompose;
#[cfg(feature = "linalg")]
mod elimination;
mod pairwise;
mod problem;

pub use crate::device::products::{BatchAxis, Product, Products};
pub use crate::engine::matrix::Matrix;

use crate::engine::kind;
use crate::{AsView, AsViewMut, ComputesIn, Device, Float, Result, Scalar, Tensor, View, ViewMut};
use problem::Factors;

fn matmul<A: ComputesIn<C::Real>, B: ComputesIn<C::Real>, C: Float, D: Device>(
    a: &impl AsView<A, D>,
    b: &impl AsView<B, D>,
) -> Result<Tensor<C, D>> {
    let ((a, device), (b, b_device)) = (a.__raw_parts(), b.__raw_parts());
    device.check_same(b_device)?;
    let factors = Factors::new(a, b)?;
    // SAFETY: the factors are borrowed, the result is new, and with `beta = 0` the product writes
    // all of it and reads none.
    unsafe {
        let c = Tensor::uninit(factors.result_layout(C::DTYPE)?, device)?;
        factors.with_product(1.0, 0.0, c.raw(), |product| device.multiply::<A, B, C>(product))?;
        Ok(c)
    }
}

fn gemm<A: ComputesIn<C::Real>, B: ComputesIn<C::Real>, C: Float, D: Device>(
    c: impl AsViewMut<C, D>,
    alpha: f64,
    a: &impl AsView<A, D>,
    b: &impl AsView<B, D>,
    beta: f64,
) -> Result<()> {
    let ((a, a_device), (b, b_device), (c, device)) =
        (a.__raw_parts(), b.__raw_parts(), c.__raw_parts());
    device.check_same(a_device)?;
    device.check_same(b_device)?;
    // SAFETY: the factors are borrowed, and the destination is borrowed exclusively.
    let multiply = |product: &Product| unsafe { device.multiply::<A, B, C>(product) };
    Factors::new(a, b)?.with_product(alpha, beta, c, multiply)
}

/// `scalar`, rounded to the compute type of `T`.
fn coefficient<T: Float>(scalar: impl Scalar<Kind = kind::Float>) -> f64 {
    <T::Real as tensor_ir::Type>::from_word(scalar.word_as::<T>()).to_f64()
}

macro_rules! reading {
    ($($ty:ty),*) => {$(
        impl<T: Float, D: Device> $ty {
            /// The matrix product, by the rules of NumPy's `matmul`.
            ///
            /// The last two axes hold the matrices and the others broadcast. A vector is a row on
            /// the left and a column on the right, and that axis is left out of the result. Any
            /// strides will do, so `a.matmul(b.t())` copies nothing.
            ///
            /// ```
            /// # use tensor_core::prelude::*;
            /// let a = Tensor::from([[1.0f32, 2.0], [3.0, 4.0]]);
            /// assert_eq!(a.matmul(a.t())?.to_vec(), [5.0, 11.0, 11.0, 25.0]);
            /// # Ok::<(), tensor_core::Error>(())
            /// ```
            #[doc(alias = "mm", alias = "bmm", alias = "gemv")]
            pub fn matmul(&self, right: impl AsView<T, D>) -> Result<Tensor<T, D>> {
                matmul(self, &right)
            }

            /// As [`matmul`](Self::matmul), for any mix of `f32`, `f16` and `bf16`, and with an
            /// `f32` result. (Two `f64` operands give `f64`.)
            ///
            /// Half types are widened as they are read, with no copy, and nothing is rounded to
            /// them. So weights can take half the memory while activations keep all their bits.
            ///
            /// ```
            /// use tensor_core::{ComputesIn, Result, bf16, prelude::*};
            ///
            /// fn project<W: ComputesIn<f32>>(x: &Tensor<f32>, w: &Tensor<W>) -> Result<Tensor<f32>> {
            ///     x.matmul_mixed(w)
            /// }
            ///
            /// let x = Tensor::from([1000.0f32, 0.25]);
            /// assert_eq!(project(&x, &Tensor::<bf16>::ones([2, 1]))?.to_vec(), [1000.25]);
            /// # Ok::<(), tensor_core::Error>(())
            /// ```
            pub fn matmul_mixed<U: ComputesIn<T::Compute>>(
                &self,
                right: impl AsView<U, D>,
            ) -> Result<Tensor<T::Compute, D>> {
                matmul(self, &right)
            }
        }
    )*};
}
reading!(Tensor<T, D>, View<'_, T, D>, ViewMut<'_, T, D>);

macro_rules! writing {
    ($($ty:ty),*) => {$(
        impl<T: Float, D: Device> $ty {
            /// Sets `self` to `alpha * a.matmul(b) + beta * self`, with no temporary.
            ///
            /// `self` has the shape of the product, or batch axes that the product's broadcast to.
            /// As in BLAS, `beta = 0` never reads `self` and `alpha = 0` never reads `a` or `b`, so
            /// a NaN there does not spread. The coefficients may be of any float type.
            #[doc(alias = "addmm", alias = "baddbmm", alias = "general_mat_mul")]
            pub fn gemm(
                &mut self,
                alpha: impl Scalar<Kind = kind::Float>,
                a: impl AsView<T, D>,
                b: impl AsView<T, D>,
                beta: impl Scalar<Kind = kind::Float>,
            ) -> Result<()> {
                self.gemm_mixed::<T, T>(alpha, a, b, beta)
            }

            /// As [`gemm`](Self::gemm), but each of the three may be `f32`, `f16` or `bf16`. Sums
            /// are `f32`, and are rounded once if `self` has a half type.
            ///
            /// ```
            /// use tensor_core::{f16, prelude::*};
            ///
            /// let (x, weight) = (Tensor::from([[4096.0f32, 1.0]]), Tensor::<f16>::ones([2, 2]));
            /// let mut residual = Tensor::from([[0.5f32, -0.5]]);
            /// residual.gemm_mixed(1.0, &x, &weight, 1.0)?;
            /// assert_eq!(residual.to_vec(), [4097.5, 4096.5]);
            /// # Ok::<(), tensor_core::Error>(())
            /// ```
            pub fn gemm_mixed<A: ComputesIn<T::Compute>, B: ComputesIn<T::Compute>>(
                &mut self,
                alpha: impl Scalar<Kind = kind::Float>,
                a: impl AsView<A, D>,
                b: impl AsView<B, D>,
                beta: impl Scalar<Kind = kind::Float>,
            ) -> Result<()> {
                let (alpha, beta) = (coefficient::<T>(alpha), coefficient::<T>(beta));
                gemm(self, alpha, &a, &b, beta)
            }
        }
    )*};
}
writing!(Tensor<T, D>, ViewMut<'_, T, D>);
