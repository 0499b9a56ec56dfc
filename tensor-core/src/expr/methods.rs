//! The methods that tensors, views and expressions share.

use super::{Expr, Operand};
use crate::engine::nodes::{Apply, Argument, Call, Cast, Map, Select, Then, Uniform};
use crate::engine::or_panic;
use crate::engine::scope::Token;
use crate::engine::trace::Trace;
use crate::engine::widen::widened;
use crate::{Cpu, Device, Element, Float, Node, Number, Result, Scalar, Tensor};
use std::marker::PhantomData;
use tensor_ir::op;

/// The node of an expression.
pub type NodeOf<E> = <E as Operand<<E as Expression>::Elem, <E as Expression>::Device>>::Node;

/// An expression on the device of `E`.
type Lazy<E, T, N> = Expr<T, <E as Expression>::Device, N>;

/// The type named, or else the element type.
macro_rules! or_elem {
    () => {
        Self::Elem
    };
    ($ty:ty) => {
        $ty
    };
}

macro_rules! method {
    (
        $(#[$doc:meta])* $Op:ident $name:ident [$($result:ty)?] $domain:ident
        [$($arg:ident: $Arg:ident [$($fixed:ty)?]),*] [$($unused:tt)*]
    ) => {
        $(#[$doc])*
        #[inline(always)]
        fn $name<$($Arg: Operand<or_elem!($($fixed)?), Self::Device>),*>(
            self,
            $($arg: $Arg),*
        ) -> Lazy<Self, or_elem!($($result)?), Call<op::$Op, Self::Elem, NodeOf<Self>, $($Arg::Node),*>>
        where
            Self::Elem: $domain,
        {
            Expr::from_node(Call::new(self.into_node(), $($arg.into_node(),)* $($unused),*))
        }
    };
    ($(#[$doc:meta])* $Op:ident $name:ident $result:tt $domain:ident ()) => {
        method!($(#[$doc])* $Op $name $result $domain [] [() ()]);
    };
    ($(#[$doc:meta])* $Op:ident $name:ident $result:tt $domain:ident ($b:ident $fixed:tt)) => {
        method!($(#[$doc])* $Op $name $result $domain [$b: B $fixed] [()]);
    };
    (
        $(#[$doc:meta])* $Op:ident $name:ident $result:tt $domain:ident
        ($b:ident $b_fixed:tt $c:ident $c_fixed:tt)
    ) => {
        method!($(#[$doc])* $Op $name $result $domain [$b: B $b_fixed, $c: C $c_fixed] []);
    };
}

macro_rules! table_methods {
    (operators $operators:tt methods {$(
        $(#[$doc:meta])*
        $Op:ident $name:ident $($symbol:literal)? ($x:ident $(, $arg:ident $(: $fixed:ident)?)*)
            $(-> $result:ident)? for $domain:ident, cost $cost:literal $body:tt
    )*} internal $internal:tt) => {
        $(method!($(#[$doc])* $Op $name [$($result)?] $domain ($($arg [$($fixed)?])*));)*
    };
}

/// A `&Tensor`, a view or an [`Expr`]: anything with a shape that a formula can read. Sealed.
///
/// All its methods but the `eval`s are lazy and elementwise, and their arguments broadcast by
/// NumPy's rules. In their descriptions `x` is an element of the receiver.
///
/// ```
/// use tensor_core::prelude::*;
///
/// let x = Tensor::from([-4.0f32, 0.0, 9.0]);
/// let y = x.gt(0.0).condition(x.sqrt(), x.abs() * 0.5).eval();
/// assert_eq!(y.to_vec(), [2.0, 0.0, 3.0]);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a tensor expression",
    label = "expected a `&Tensor`, a view or an expression"
)]
pub trait Expression: Operand<<Self as Expression>::Elem, <Self as Expression>::Device> {
    /// The element type.
    type Elem: Element;
    /// The device that it runs on.
    type Device: Device;

    /// The same values as an [`Expr`], for a function that takes one.
    #[inline(always)]
    fn expr(self) -> Lazy<Self, Self::Elem, NodeOf<Self>> {
        Expr::from_node(self.into_node())
    }

    /// Computes it in one pass, into a new row-major tensor.
    ///
    /// # Panics
    /// Where [`try_eval`](Self::try_eval) gives an error.
    #[track_caller]
    fn eval(self) -> Tensor<Self::Elem, Self::Device> {
        const { NodeOf::<Self>::FACTS.assert_closed() };
        Tensor::evaluated(self.into_node())
    }

    /// As [`eval`](Self::eval), but shapes that do not broadcast together and memory that cannot
    /// be had are errors.
    fn try_eval(self) -> Result<Tensor<Self::Elem, Self::Device>> {
        const { NodeOf::<Self>::FACTS.assert_closed() };
        Tensor::computed(self.into_node())
    }

    /// Computes it one operation at a time, through temporaries. The bits are those of
    /// [`eval`](Self::eval), and it is here so that you can test that.
    ///
    /// # Panics
    /// Where [`try_eval_unfused`](Self::try_eval_unfused) gives an error.
    #[track_caller]
    fn eval_unfused(self) -> Tensor<Self::Elem, Self::Device> {
        const { NodeOf::<Self>::FACTS.assert_closed() };
        or_panic(Tensor::computed_unfused(self.into_node()))
    }

    /// As [`eval_unfused`](Self::eval_unfused), with the errors of [`try_eval`](Self::try_eval).
    fn try_eval_unfused(self) -> Result<Tensor<Self::Elem, Self::Device>> {
        const { NodeOf::<Self>::FACTS.assert_closed() };
        Tensor::computed_unfused(self.into_node())
    }

    /// A whole PTX module that computes it on an NVIDIA GPU, with the same bits. Making it needs
    /// no GPU and no toolkit. An expression with [`map`](Self::map) has none, and fails to build.
    ///
    /// The entry `contiguous` takes each distinct tensor's address and each scalar, in the order
    /// that they are written, then the result's address and the number of elements.
    ///
    /// ```
    /// use tensor_core::prelude::*;
    ///
    /// let x = Tensor::from([1.0f32, 2.0]);
    /// assert!((&x * 0.5 + &x).ptx().contains("mul.rn.f32"));
    /// ```
    ///
    /// ```compile_fail,E0080
    /// # use tensor_core::prelude::*;
    /// Tensor::from([1.0f32, 2.0]).map(|x| x + 1.0).ptx();
    /// ```
    fn ptx(self) -> String {
        const {
            NodeOf::<Self>::FACTS.assert_closed();
            assert!(
                !NodeOf::<Self>::FACTS.calls_host,
                "`map` calls a Rust closure, which has no PTX: write it with `apply` instead"
            );
        };
        tensor_ir::ptx::elementwise(&Trace::of_value::<Self::Elem, _>(&self.into_node()).formula)
    }

    /// Computes the same formula with every float as an `f64`, in one pass: the difference from
    /// [`eval`](Self::eval) is what the narrower type lost.
    ///
    /// Tensors and scalars keep the values that they have, casts between float types no longer
    /// round, and a closure given to `map` still works in its own types.
    ///
    /// # Panics
    /// Where [`try_eval_f64`](Self::try_eval_f64) gives an error.
    #[track_caller]
    fn eval_f64(self) -> Tensor<f64, Self::Device> {
        const { NodeOf::<Self>::FACTS.assert_closed() };
        or_panic(Tensor::computed(widened::<Self::Elem>(self.into_node())))
    }

    /// As [`eval_f64`](Self::eval_f64), with the errors of [`try_eval`](Self::try_eval).
    fn try_eval_f64(self) -> Result<Tensor<f64, Self::Device>> {
        const { NodeOf::<Self>::FACTS.assert_closed() };
        Tensor::computed(widened::<Self::Elem>(self.into_node()))
    }

    /// `yes` where this mask holds, else `no`. Both may be computed, but the one not chosen never
    /// affects the result.
    #[doc(alias = "where", alias = "select")]
    #[inline(always)]
    #[allow(clippy::type_complexity)]
    fn condition<T: Element, A: Operand<T, Self::Device>, B: Operand<T, Self::Device>>(
        self,
        yes: A,
        no: B,
    ) -> Lazy<Self, T, Select<T, NodeOf<Self>, A::Node, B::Node>>
    where
        Self: Expression<Elem = bool>,
    {
        Expr::from_node(Select(self.into_node(), yes.into_node(), no.into_node(), PhantomData))
    }

    /// `value` everywhere, with this expression's shape, element type and device.
    ///
    /// Any float will do for float elements, and any integer for integers, so this is how generic
    /// code writes a number.
    #[doc(alias = "full_like")]
    #[inline(always)]
    #[allow(clippy::type_complexity)]
    fn constant<S: Scalar<Kind = <Self::Elem as Scalar>::Kind>>(
        self,
        value: S,
    ) -> Lazy<Self, Self::Elem, Then<NodeOf<Self>, Uniform<Self::Elem>>> {
        Expr::from_node(Then(self.into_node(), Uniform::new(value)))
    }

    /// Converts as Rust's `as` does: float to integer saturates, and NaN becomes 0. A cast to a
    /// float type rounds once, to nearest even, and a cast to `bool` is `x != 0`.
    #[doc(alias = "astype", alias = "to")]
    #[inline(always)]
    fn cast<U: Element>(self) -> Lazy<Self, U, Cast<Self::Elem, U, NodeOf<Self>>> {
        Expr::from_node(Cast(self.into_node(), PhantomData))
    }

    /// Calls `function` for each element of the result, inside the fused loop. CPU only.
    ///
    /// The calls come from several threads, in any order. If one panics, so does the assignment,
    /// and each element of its destination then holds either its old or its new value.
    #[inline(always)]
    #[allow(clippy::type_complexity)]
    fn map<U: Element, F: Fn(Self::Elem) -> U + Copy + Send + Sync>(
        self,
        function: F,
    ) -> Lazy<Self, U, Map<Self::Elem, U, F, NodeOf<Self>>>
    where
        Self: Expression<Device = Cpu>,
    {
        Expr::from_node(Map(function, self.into_node(), PhantomData))
    }

    /// Passes this expression through a function from expression to expression. However often the
    /// function uses its argument, each element of it is computed once.
    ///
    /// The argument stands for one element, so it cannot be evaluated or reduced.
    #[inline(always)]
    #[allow(clippy::type_complexity)]
    fn apply<E: Expression<Device = Self::Device>>(
        self,
        function: impl FnOnce(Lazy<Self, Self::Elem, Argument>) -> E,
    ) -> Lazy<Self, E::Elem, Apply<NodeOf<Self>, NodeOf<E>>> {
        let token = Token::fresh();
        let body = function(Expr::from_node(Argument(token)));
        Expr::from_node(Apply(token, self.into_node(), body.into_node()))
    }

    tensor_ir::for_each_op!(table_methods);
}
