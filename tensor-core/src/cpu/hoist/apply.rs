//! The loops of single steps. They are the plainest there can be, and all formulas share them.

use crate::cpu::isa::Supported;
use crate::cpu::pass::{Pass, machine};
use crate::engine::node::is_long;
use std::marker::PhantomData;
use tensor_ir::lanes::{Simd, Task, opaque};
use tensor_ir::op::Op;
use tensor_ir::{DType, Machine, Type};

/// The arrays of one step.
pub struct Arrays {
    pub args: [*const u8; 3],
    /// It is apart from each argument, or is one whose elements are of the same size.
    pub result: *mut u8,
    /// The elements in each: at least 1, and whole pairs of registers.
    pub len: usize,
}

/// Computes a step, on a SIMD back end.
///
/// # Safety
/// The arrays are aligned, and hold the step's types. The arguments are initialised.
pub type Apply = unsafe fn(Supported, &Arrays);

/// What a step does for the register at `lane`.
trait Body {
    /// Whether it is a long chain, of which a loop must have two side by side to keep busy.
    const IS_LONG: bool;

    /// # Safety
    /// As [`Apply`], and the arrays have those lanes.
    unsafe fn run<S: Simd>(pass: &Pass<S>, arrays: &Arrays, lane: usize);
}

struct Loop<B>(PhantomData<B>);

impl<B: Body> Task for Loop<B> {
    type Shared = Arrays;
    type Own = ();
    type Output = ();

    #[inline(always)]
    unsafe fn run<S: Simd>(&self, isa: S, arrays: &Arrays, (): ()) {
        // SAFETY: passed on from the caller.
        unsafe {
            if const { B::IS_LONG } {
                passes::<B, _>(isa.double(), arrays)
            } else {
                passes::<B, _>(isa, arrays)
            }
        }
    }
}

/// # Safety
/// As [`Apply`].
#[inline(always)]
unsafe fn passes<B: Body, S: Simd>(isa: S, arrays: &Arrays) {
    let (pass, mut lane) = (machine(isa), 0);
    while lane < arrays.len {
        // SAFETY: passed on from the caller.
        unsafe { B::run(&pass, arrays, lane) };
        // Unrolling would only make it larger.
        lane = opaque(lane + S::LANES);
    }
}

/// Defines an [`Apply`] from the body of its loop, in which `arg!` loads an argument and `put!` stores the
/// result.
macro_rules! steps {
    ($($(#[$doc:meta])* $name:ident $Body:ident<$($G:ident: $Bound:ident),*> $(if $is_long:expr,)? |$pass:ident, $arg:ident, $put:ident| $body:block)*) => {$(
        struct $Body<$($G),*>(PhantomData<($($G,)*)>);

        impl<$($G: $Bound),*> Body for $Body<$($G),*> {
            const IS_LONG: bool = false $(|| $is_long)?;

            #[inline(always)]
            unsafe fn run<S: Simd>($pass: &Pass<S>, arrays: &Arrays, lane: usize) {
                macro_rules! $arg {
                    ($k:literal, $T:ty) => { $pass.get(arrays.args[$k].cast::<$T>().add(lane)) };
                }
                macro_rules! $put {
                    ($T:ty, $value:expr) => { $pass.put(arrays.result.cast::<$T>().add(lane), $value) };
                }
                // SAFETY: passed on from the caller.
                unsafe { $body }
            }
        }

        $(#[$doc])*
        ///
        /// # Safety
        /// As [`Apply`].
        pub unsafe fn $name<$($G: $Bound),*>(isa: Supported, arrays: &Arrays) {
            // SAFETY: passed on from the caller.
            unsafe { isa.enter_simd(&Loop(PhantomData::<$Body<$($G),*>>), arrays, ()) }
        }
    )*};
}

steps! {
    /// An operation, on a compute type.
    op Operation<O: Op, T: Type> if is_long::<O, T>(), |pass, arg, put| {
        let value = if const { O::CODE.signature().args.len() == 1 } {
            pass.op::<O, T>(&[arg!(0, T)])
        } else if const { matches!(O::CODE.signature().args, [_, Some(DType::I32)]) } {
            pass.op::<O, T>(&[arg!(0, T), arg!(1, i32)])
        } else if const { O::CODE.signature().args.len() == 2 } {
            pass.op::<O, T>(&[arg!(0, T), arg!(1, T)])
        } else {
            pass.op::<O, T>(&[arg!(0, T), arg!(1, T), arg!(2, T)])
        };
        if const { O::CODE.signature().result.is_some() } { put!(bool, value) } else { put!(T, value) }
    }

    /// A choice, between values of a compute type.
    select Choice<T: Type> |pass, arg, put| {
        put!(T, pass.select::<T>(arg!(0, bool), arg!(1, T), arg!(2, T)))
    }

    /// A conversion, between the compute types of these.
    cast Conversion<From: Type, To: Type> |pass, arg, put| {
        put!(To::Register, pass.cast::<From, To>(arg!(0, From::Register)))
    }

    /// The elements of a half type, in its compute type.
    widen Widening<T: Type> |pass, arg, put| { put!(T::Register, arg!(0, T)) }
}
