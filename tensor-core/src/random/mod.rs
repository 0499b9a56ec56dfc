//! Random tensors from a seed, with the same bits on every device, instruction set and thread count.
//!
//! ```
//! use tensor_core::{prelude::*, random::Rng};
//!
//! let mut rng = Rng::new(42);
//! let mut weights: Tensor<f32> = rng.normal([64, 32], 0.0, 0.02)?;
//! let mask: Tensor<f32> = rng.dropout_mask([64, 32], 0.1)?;
//! weights *= &mask;
//!
//! let mut resumed = Rng::at(rng.seed(), rng.position()); // from a checkpoint
//! rng.fill_uniform(&mut weights, -1.0, 1.0)?;
//! assert_eq!(weights, resumed.uniform::<f32>([64, 32], -1.0, 1.0)?);
//! # Ok::<(), tensor_core::Error>(())
//! ```
//!
//! The generator is Philox4x32-10, which is good for simulation and learning, but not for secrets.

mod continuous;
mod discrete;
mod draw;
mod philox;
#[cfg(test)]
mod tests;
mod value;
mod variate;

use crate::{AsViewMut, Cpu, Device, Element, Float, Integer, Result, Tensor};

/// A random number generator: a seed, and the number of calls made so far.
///
/// An element depends on those two and on its row-major index, and on nothing else: a larger shape
/// starts with the values of a smaller one. Each call that succeeds moves the position on by one,
/// whatever its size; one that is refused changes nothing.
///
/// Parameters of float distributions have the compute type: `f32` for the half types.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Rng {
    seed: u64,
    position: u64,
}

impl Rng {
    /// The start of `seed`'s sequence. Different seeds, even neighbours, give independent ones.
    pub fn new(seed: u64) -> Self {
        Self::at(seed, 0)
    }

    /// The generator that [`new`](Self::new) gives, after `position` calls.
    pub fn at(seed: u64, position: u64) -> Self {
        Self { seed, position }
    }

    /// The seed.
    pub fn seed(&self) -> u64 {
        self.seed
    }

    /// The number of calls so far, wrapping at 2^64. With the seed, it is the whole state.
    pub fn position(&self) -> u64 {
        self.position
    }

    fn advance<R>(&mut self, draw: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        let drawn = draw(self)?;
        self.position = self.position.wrapping_add(1);
        Ok(drawn)
    }
}

/// Defines each distribution's methods: on the CPU, on any device, and into existing storage.
macro_rules! distributions {
    ($(
        $(#[$doc:meta])*
        $module:ident::$name:ident $name_on:ident $fill:ident <T: $Bound:ident>($($arg:ident: $ty:ty),*);
    )*) => {
        impl Rng {$(
            $(#[$doc])*
            pub fn $name<T: $Bound>(&mut self, shape: impl AsRef<[usize]>, $($arg: $ty),*) -> Result<Tensor<T>> {
                self.$name_on(shape, $($arg,)* &Cpu)
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), on any device.")]
            pub fn $name_on<T: $Bound, D: Device>(
                &mut self,
                shape: impl AsRef<[usize]>,
                $($arg: $ty,)*
                device: &D,
            ) -> Result<Tensor<T, D>> {
                let distribution = $module::$name::<T>($($arg),*)?;
                self.advance(|rng| draw::create(rng, distribution, shape.as_ref(), device))
            }

            #[doc = concat!("As [`", stringify!($name), "`](Self::", stringify!($name), "), into a tensor or a mutable view with any strides.")]
            pub fn $fill<T: $Bound, D: Device>(
                &mut self,
                mut destination: impl AsViewMut<T, D>,
                $($arg: $ty),*
            ) -> Result<()> {
                let distribution = $module::$name::<T>($($arg),*)?;
                self.advance(|rng| draw::fill(rng, distribution, destination.as_view_mut()))
            }
        )*}
    };
}

distributions! {
    /// Uniform on `[low, high)`. No element is `high`, even after rounding to a half type.
    ///
    /// It is an error if a bound is not finite in `T`, or if no `T` lies in the range.
    #[doc(alias = "rand")]
    continuous::uniform uniform_on fill_uniform <T: Float>(low: T::Compute, high: T::Compute);

    /// Normal. No element is infinite: one that would overflow is the largest finite `T`.
    ///
    /// It is an error if a parameter is not finite in `T`, or if `std` is negative.
    #[doc(alias("randn", "gaussian"))]
    continuous::normal normal_on fill_normal <T: Float>(mean: T::Compute, std: T::Compute);

    /// [`normal`](Self::normal), as if each element more than `2 * std` from the mean were redrawn.
    /// `std` is that before truncation: the result's is 0.88 times as large.
    #[doc(alias = "trunc_normal")]
    continuous::truncated_normal truncated_normal_on fill_truncated_normal <T: Float>(mean: T::Compute, std: T::Compute);

    /// Gumbel: `location - scale * ln(-ln(u))`, for `u` uniform on `(0, 1)`. Overflow and errors are
    /// as for [`normal`](Self::normal).
    continuous::gumbel gumbel_on fill_gumbel <T: Float>(location: T::Compute, scale: T::Compute);

    /// One, or `true`, with probability `p`, else zero. Every element type gets the same outcomes.
    ///
    /// `p` is rounded to a multiple of 2^-32. It is an error if it is outside `[0, 1]`.
    discrete::bernoulli bernoulli_on fill_bernoulli <T: Element>(p: impl Into<f64>);

    /// Zero with probability `p`, else `1 / (1 - p)`, so that the mean is 1. For `p = 1` all are zero.
    ///
    /// It is an error if `p` is outside `[0, 1]`, or if that factor overflows `T`.
    discrete::dropout_mask dropout_mask_on fill_dropout_mask <T: Float>(p: impl Into<f64>);

    /// Uniform on the integers `low..high`. Each one's probability is within 2^-64 of exact.
    ///
    /// It is an error if the range is empty, or holds an integer that `T` cannot.
    #[doc(alias = "randint")]
    discrete::integers integers_on fill_integers <T: Integer>(low: i64, high: i64);
}
