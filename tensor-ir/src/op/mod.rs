//! The elementwise operations. Each is one row of the table in `table.rs`, from which come its
//! marker type here, its method in `tensor-core`, its name in `tensor!` and its PTX.

mod slopes;
mod table;
mod term;

pub use term::{Tangents, Term};

use crate::lanes::{Int, Lanes, Real, Value};
use crate::{DType, Kind, Machine, Type, math};
use std::f64::consts::{LN_2, LOG2_E, LOG10_E};

/// An operation, as a type.
pub trait Op: Copy + Default + Send + Sync + 'static {
    /// The operation, as a value.
    const CODE: OpCode;

    /// Computes it for elements of type `T`, which must be in its [`Domain`].
    fn apply<L: Lanes, T: Type>(args: &[L::Reg]) -> L::Reg;

    /// The tangent of `result`, which it gave for `args` of type `T`, `f32` or `f64`.
    #[inline(always)]
    fn tangent<M: Machine, T: Type>(
        _args: &[M::Reg],
        _result: M::Reg,
        _tangents: Tangents<'_, M, T>,
    ) -> Option<M::Reg> {
        None
    }
}

/// The element types that an operation accepts. Each is also a trait in `tensor-core`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Domain {
    /// All of them.
    Element,
    /// Floats and integers.
    Number,
    /// Floats.
    Float,
    /// Integers.
    Integer,
    /// Integers and `bool`.
    Bitwise,
}

impl Domain {
    /// Whether `dtype` is one of them.
    pub const fn contains(self, dtype: DType) -> bool {
        matches!(
            (self, dtype.kind()),
            (Self::Element, _)
                | (Self::Number | Self::Float, Kind::Float)
                | (Self::Number | Self::Integer | Self::Bitwise, Kind::Int)
                | (Self::Bitwise, Kind::Bool)
        )
    }
}

/// The facts in an operation's row.
#[derive(Clone, Copy, Debug)]
pub struct Signature {
    /// Its method, or that of its operator trait.
    pub name: &'static str,
    /// The Rust operator that spells it, if any.
    pub symbol: Option<&'static str>,
    /// Whether `name` is a method of expressions.
    pub is_method: bool,
    /// The element types that it accepts.
    pub domain: Domain,
    /// Each argument's type, the receiver first: `None` for the element type.
    pub args: &'static [Option<DType>],
    /// The result's type: `None` for the element type.
    pub result: Option<DType>,
    /// Roughly, its instructions for `f32`. Engines use it to choose interleaving and threads.
    pub cost: u32,
}

/// Something to do with an operation's marker type, given only its [`OpCode`].
pub trait Visitor {
    /// The result.
    type Output;
    /// Does it.
    fn visit<O: Op>(self) -> Self::Output;
}

macro_rules! first {
    ($first:expr $(, $rest:expr)*) => {
        $first
    };
}

/// Binds the arguments as `$Value`s and evaluates a row's body, if it has one for this kind.
macro_rules! evaluate {
    ($args:ident $Value:ty, $names:tt) => {
        outside_domain::<L>()
    };
    ($args:ident $Value:ty, ($($name:ident $($fixed:ident)?),*) $body:expr) => {{
        let &[$($name),*] = $args else { unreachable!("wrong number of arguments") };
        $(let $name = <evaluate!(@type $Value $(, $fixed)?)>::from_reg($name);)*
        $body.into_reg()
    }};
    (@type $Value:ty) => { $Value };
    (@type $Value:ty, i32) => { L::I32 };
}

/// Defines `tangent` from a row's slopes. A row that gives floats must have them.
macro_rules! differentiate {
    (@type) => { T };
    (@type $fixed:ident) => { $fixed };
    ($names:tt [] [$float:expr]) => {
        compile_error!("an operation on floats needs `slopes`: `|_, _| []` if it is a step function");
    };
    ($names:tt $result:tt $float:tt $($t:tt $y:tt [])?) => {};
    (($($name:ident $($fixed:ident)?),*) $result:tt $float:tt $t:tt $y:tt [$($slope:expr),+]) => {
        #[inline(always)]
        #[allow(unused_variables)]
        fn tangent<M: Machine, T: Type>(
            args: &[M::Reg],
            result: M::Reg,
            mut tangents: Tangents<'_, M, T>,
        ) -> Option<M::Reg> {
            let &[$($name),*] = args else { unreachable!("wrong number of arguments") };
            $(let $name = Term::<M, differentiate!(@type $($fixed)?)>::new(tangents.machine, $name);)*
            let $y = Term::<M, T>::new(tangents.machine, result);
            $(if let Some($t) = tangents.advance() {
                tangents.contribute($slope);
            })+
            tangents.sum()
        }
    };
}

macro_rules! define_op {
    ($Op:ident $names:tt $($result:ident)? {
        $(float: $float:expr,)? $(int: $int:expr,)? $(bool: $bool:expr,)?
        $(slopes: |$t:tt, $y:tt| [$($slope:expr),* $(,)?],)?
    }) => {
        impl Op for $Op {
            const CODE: OpCode = OpCode::$Op;

            differentiate!($names [$($result)?] [$($float)?] $($t $y [$($slope),*])?);

            #[inline(always)]
            fn apply<L: Lanes, T: Type>(args: &[L::Reg]) -> L::Reg {
                if const { T::DTYPE.compute().is(DType::F32) } {
                    evaluate!(args L::F32, $names $($float)?)
                } else if const { T::DTYPE.is(DType::F64) } {
                    evaluate!(args L::F64, $names $($float)?)
                } else if const { T::DTYPE.is(DType::I64) } {
                    evaluate!(args L::I64, $names $($int)?)
                } else if const { T::DTYPE.is(DType::Bool) } {
                    evaluate!(args L::Mask32, $names $($bool)?)
                } else {
                    wrap::<L, Self, T>(evaluate!(args L::I32, $names $($int)?))
                }
            }
        }
    };
}

fn outside_domain<L: Lanes>() -> L::Reg {
    unreachable!("the element type is outside the operation's domain")
}

/// Brings a `u8` result, which was computed in 32 bits, back into range.
#[inline(always)]
fn wrap<L: Lanes, O: Op, T: Type>(result: L::Reg) -> L::Reg {
    if const { T::DTYPE.is(DType::U8) && O::CODE.signature().result.is_none() } {
        let result = L::I32::from_reg(result);
        (result & result.splat(255)).into_reg()
    } else {
        result
    }
}

macro_rules! define_ops {
    ($($group:ident {$(
        $(#[$doc:meta])*
        $Op:ident $name:ident $($symbol:literal)? ($($arg:ident $(: $fixed:ident)?),*)
            $(-> $result:ident)? for $domain:ident, cost $cost:literal $body:tt
    )*})*) => {
        /// An operation, as a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[allow(missing_docs)]
        pub enum OpCode {
            $($($Op,)*)*
        }

        impl OpCode {
            /// Every operation, in the order of the table.
            pub const ALL: &[Self] = &[$($(Self::$Op,)*)*];

            /// The facts in its row.
            pub const fn signature(self) -> Signature {
                match self {$($(
                    Self::$Op => Signature {
                        name: stringify!($name),
                        symbol: first!($(Some($symbol),)? None),
                        is_method: matches!(stringify!($group).as_bytes(), b"methods"),
                        domain: Domain::$domain,
                        args: &[$(first!($(Some(<$fixed>::DTYPE),)? None)),*],
                        result: first!($(Some(<$result>::DTYPE),)? None),
                        cost: $cost,
                    },
                )*)*}
            }

            /// Calls `visitor` with the marker type.
            pub fn visit<V: Visitor>(self, visitor: V) -> V::Output {
                match self {
                    $($(Self::$Op => visitor.visit::<$Op>(),)*)*
                }
            }
        }

        $($(
            #[doc = concat!("`", stringify!($name), "`.")]
            #[derive(Clone, Copy, Debug, Default)]
            pub struct $Op;

            define_op!($Op ($($arg $($fixed)?),*) $($result)? $body);
        )*)*
    };
}

crate::for_each_op!(define_ops);
