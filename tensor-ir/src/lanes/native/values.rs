//! Macros that make a back end's value types from tables of intrinsics.
//!
//! A table starts with its type, the registers in that type, and the names that its rows give to
//! their arguments, in order. A row computes one register from one register of each argument.

/// Evaluates a row for each of the one or two registers of its arguments.
macro_rules! lanewise {
    (1 $Out:ident, $($name:ident = $arg:expr),* => $row:expr) => {
        $Out(lanewise!(@at 0, $($name = $arg),* => $row))
    };
    (2 $Out:ident, $($name:ident = $arg:expr),* => $row:expr) => {
        $Out(lanewise!(@at 0, $($name = $arg),* => $row), lanewise!(@at 1, $($name = $arg),* => $row))
    };
    (@at $index:tt, $($name:ident = $arg:expr),* => $row:expr) => {{
        $(let $name = $arg.$index;)*
        proven!($row)
    }};
}

/// Calls intrinsics, in a function that was given a token, a register or a value.
macro_rules! proven {
    ($row:expr) => {{
        #[allow(unused_unsafe, clippy::missing_transmute_annotations, clippy::useless_transmute)]
        // SAFETY: the argument proves that the processor has the instructions. Rows touch no
        // memory, and transmute only between plain numbers.
        let result = unsafe { $row };
        result
    }};
}

/// Declares a value type of one or two registers.
macro_rules! registers {
    (1 $Name:ident $Register:ty) => {
        #[derive(Clone, Copy)]
        pub struct $Name($Register);
    };
    (2 $Name:ident $Register:ty) => {
        #[derive(Clone, Copy)]
        pub struct $Name($Register, $Register);
    };
}

/// Lets a type of numbers travel in a `Reg`, from its first vector on.
macro_rules! number_in_reg {
    ($Name:ident: $($index:tt $field:ident),*) => {
        impl Value for $Name {
            type Reg = Reg;

            inlined! {
                fn from_reg(reg: Reg) -> Self { proven!(Self($(transmute(reg.$field)),*)) }
                fn into_reg(self) -> Reg { proven!(Reg { $($field: transmute(self.$index),)* ..FILLER }) }
            }
        }
    };
    (1 $Name:ident) => { number_in_reg!($Name: 0 low); };
    (2 $Name:ident) => { number_in_reg!($Name: 0 low, 1 high); };
}

/// Implements binary operators from rows.
macro_rules! operator_rows {
    ($count:tt $Name:ident, $a:ident $b:ident: $($Trait:ident $method:ident $row:expr;)*) => {
        operators! { [] $Name:
            $($Trait $method |x, y| lanewise!($count $Name, $a = x, $b = y => $row);)*
        }
    };
}

/// A mask type. The last three rows are given whole values, not single registers.
macro_rules! mask {
    (
        $Name:ident($count:tt * $Register:ty), |$a:ident, $b:ident|
        and: $and:expr; or: $or:expr; xor: $xor:expr; not: $not:expr;
        any: $any:expr; from_reg: $from_reg:expr; into_reg: $into_reg:expr;
    ) => {
        registers!($count $Name $Register);
        operator_rows! { $count $Name, $a $b: BitAnd bitand $and; BitOr bitor $or; BitXor bitxor $xor; }

        impl Mask for $Name {
            inlined! {
                fn maybe_any(self) -> bool { let $a = self; proven!($any) }
            }
        }

        impl Not for $Name {
            type Output = Self;

            inlined! {
                fn not(self) -> Self { lanewise!($count Self, $a = self => $not) }
            }
        }

        impl Value for $Name {
            type Reg = Reg;

            inlined! {
                fn from_reg($a: Reg) -> Self { proven!($from_reg) }
                fn into_reg(self) -> Reg { let $a = self; proven!($into_reg) }
            }
        }
    };
}

/// An integer type. `mul_high`, `quotient` and `lacks` are given whole values, not single registers.
macro_rules! int {
    (
        $Name:ident($count:tt * $Register:ty) of $Lane:ty, $Mask:ident, |$a:ident, $b:ident, $c:ident|
        splat: $splat:expr; add: $add:expr; sub: $sub:expr; mul: $mul:expr;
        and: $and:expr; or: $or:expr; xor: $xor:expr;
        shift_left: $left:expr; shift_right: $right:expr; shift_right_signed: $signed:expr;
        lt: $lt:expr; eq: $eq:expr; select: $select:expr;
        mul_high: $mul_high:expr; quotient: $quotient:expr; $(lacks: $lacks:expr;)?
    ) => {
        registers!($count $Name $Register);
        number_in_reg!($count $Name);
        operator_rows! { $count $Name, $a $b:
            Add add $add; Sub sub $sub; Mul mul $mul;
            BitAnd bitand $and; BitOr bitor $or; BitXor bitxor $xor;
        }

        impl Int for $Name {
            const BITS: u32 = <$Lane>::BITS;
            type Mask = $Mask;

            inlined! {
                fn splat(self, value: i64) -> Self { let $a = value as $Lane; lanewise!($count Self, => $splat) }
                fn mul_high(self, $b: Self) -> Self { let $a = self; proven!($mul_high) }
                fn quotient(self, $b: Self) -> Self { let $a = self; proven!($quotient) }
                fn shift_left(self, by: Self) -> Self { lanewise!($count Self, $a = self, $b = by => $left) }
                fn shift_right(self, by: Self) -> Self { lanewise!($count Self, $a = self, $b = by => $right) }
                fn shift_right_signed(self, by: Self) -> Self { lanewise!($count Self, $a = self, $b = by => $signed) }
                fn lt(self, other: Self) -> $Mask { lanewise!($count $Mask, $a = self, $b = other => $lt) }
                fn eq(self, other: Self) -> $Mask { lanewise!($count $Mask, $a = self, $b = other => $eq) }
                fn select(mask: $Mask, yes: Self, no: Self) -> Self {
                    lanewise!($count Self, $a = mask, $b = yes, $c = no => $select)
                }
                $(fn surely_lacks(self, bits: i64) -> bool {
                    let ($a, $b) = (self, self.splat(bits));
                    proven!($lacks)
                })?
            }
        }
    };
}

/// A float type. `widen`, `narrow` and `tie` are given whole values, not single registers.
macro_rules! real {
    (
        $Name:ident($count:tt * $Register:ty) of $Lane:ty, $Bits:ident, $Mask:ident,
        |$a:ident, $b:ident, $c:ident|
        splat: $splat:expr; add: $add:expr; sub: $sub:expr; mul: $mul:expr; div: $div:expr;
        mul_add: $mul_add:expr; sqrt: $sqrt:expr; neg: $neg:expr; abs: $abs:expr;
        floor: $floor:expr; trunc: $trunc:expr; round_ties_even: $round:expr;
        lesser: $lesser:expr; greater: $greater:expr;
        lt: $lt:expr; le: $le:expr; eq: $eq:expr; select: $select:expr;
        to_int: $to_int:expr; from_int: $from_int:expr; widen: $widen:expr; narrow: $narrow:expr;
        $(sqrt_without_divider: $root:expr; scaled: $scaled:expr;)? $(tie: $tie:expr;)?
    ) => {
        registers!($count $Name $Register);
        number_in_reg!($count $Name);
        operator_rows! { $count $Name, $a $b: Add add $add; Sub sub $sub; Mul mul $mul; Div div $div; }
        literal_operators!([] $Name);

        impl Neg for $Name {
            type Output = Self;

            inlined! {
                fn neg(self) -> Self { lanewise!($count Self, $a = self => $neg) }
            }
        }

        impl Real for $Name {
            const DOUBLE: bool = size_of::<$Lane>() == 8;
            type Mask = $Mask;
            type Bits = $Bits;
            type Wide = F64;

            inlined! {
                fn splat(self, value: f64) -> Self { let $a = value as $Lane; lanewise!($count Self, => $splat) }
                fn mul_add(self, factor: Self, addend: Self) -> Self {
                    lanewise!($count Self, $a = self, $b = factor, $c = addend => $mul_add)
                }
                fn sqrt(self) -> Self { lanewise!($count Self, $a = self => $sqrt) }
                fn abs(self) -> Self { lanewise!($count Self, $a = self => $abs) }
                fn floor(self) -> Self { lanewise!($count Self, $a = self => $floor) }
                fn trunc(self) -> Self { lanewise!($count Self, $a = self => $trunc) }
                fn round_ties_even(self) -> Self { lanewise!($count Self, $a = self => $round) }
                fn lesser(self, other: Self) -> Self { lanewise!($count Self, $a = self, $b = other => $lesser) }
                fn greater(self, other: Self) -> Self { lanewise!($count Self, $a = self, $b = other => $greater) }
                fn lt(self, other: Self) -> $Mask { lanewise!($count $Mask, $a = self, $b = other => $lt) }
                fn le(self, other: Self) -> $Mask { lanewise!($count $Mask, $a = self, $b = other => $le) }
                fn eq(self, other: Self) -> $Mask { lanewise!($count $Mask, $a = self, $b = other => $eq) }
                fn select(mask: $Mask, yes: Self, no: Self) -> Self {
                    lanewise!($count Self, $a = mask, $b = yes, $c = no => $select)
                }
                fn to_bits(self) -> $Bits { lanewise!($count $Bits, $a = self => transmute($a)) }
                fn from_bits(bits: $Bits) -> Self { lanewise!($count Self, $a = bits => transmute($a)) }
                fn to_int(self) -> $Bits { lanewise!($count $Bits, $a = self => $to_int) }
                fn from_int(int: $Bits) -> Self { lanewise!($count Self, $a = int => $from_int) }
                fn widen(self) -> F64 { let $a = self; proven!($widen) }
                fn narrow($a: F64) -> Self { proven!($narrow) }
                $(fn sqrt_without_divider(self) -> Self { lanewise!($count Self, $a = self => $root) }
                fn scaled(self, whole: Self) -> Option<Self> {
                    Some(lanewise!($count Self, $a = self, $b = whole => $scaled))
                })?
                $(fn tie(self, $b: Self) -> (Self, Self) {
                    let $a = self;
                    // Unoptimised, the hint would only add calls.
                    if cfg!(any(debug_assertions, miri)) { ($a, $b) } else { proven!($tie) }
                })?
                fn except<P: Case>(self, mask: $Mask, a: Self, b: Self) -> Self {
                    if !mask.maybe_any() {
                        return self;
                    }
                    $crate::lanes::rarely();
                    let rare = if const { P::IS_INLINE } { P::run(a, b) } else { out_of_line::<P, Self>(&a, &b) };
                    Self::select(mask, rare, self)
                }
            }
        }
    };
}

/// The high half of an unsigned 64-bit product, from four by `$mul`, which multiplies low halves.
macro_rules! mul_high_by_halves {
    ($mul:expr, $a:ident, $b:ident) => {{
        let half = $a.splat(32);
        let (a_high, b_high) = ($a.shift_right(half), $b.shift_right(half));
        let lowest = I64($mul($a.0, $b.0), $mul($a.1, $b.1));
        // Neither sum overflows: (2^32 - 1)^2 + 2^32 - 1 is below 2^64.
        let first = I64($mul(a_high.0, $b.0), $mul(a_high.1, $b.1)) + lowest.shift_right(half);
        let second =
            I64($mul($a.0, b_high.0), $mul($a.1, b_high.1)) + (first & $a.splat(0xffff_ffff));
        let highest = I64($mul(a_high.0, b_high.0), $mul(a_high.1, b_high.1));
        highest + first.shift_right(half) + second.shift_right(half)
    }};
}
