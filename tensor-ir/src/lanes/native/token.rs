//! The macro that makes a back end's token and register, and its access to memory.

/// A back end, from its features and a table of conversions between whole values.
///
/// The module also names `Vector`, an integer register; `Halves` and `Bytes`, which hold 16 and 8
/// bits for each lane; and `MaskBits`, which is whatever its masks need beside two vectors. The
/// `_high` rows move 16 bits to and from the high half of each lane. The `evens_` rows read every
/// other element from an address, and the function `turned` does the work of `load_turned`.
/// `two_to_bf16` rounds two values to one `Vector`, and `two_to_bytes` packs two to `Halves`.
/// `turned_wide` turns half the runs of `load_turned_wide`. `permuted` gives one `Vector` of `permute`, and
/// `exchanged` serves `pair_up` where masks are vectors. `settle` takes one `Vector`.
/// The `_masked` rows move the lanes that a mask has, of a `Vector`, `Halves` and `Bytes`, at an
/// address. They need a function `first_lanes` for the masks of a part.
macro_rules! token {
    (
        $(#[$doc:meta])*
        $Token:ident, $lanes:literal lanes, $detected:ident($($feature:tt),*), |$a:ident, $b:ident|
        widen_int: $widen_int:expr; narrow_int: $narrow_int:expr;
        i32_to_f64: $i32_to_f64:expr; f64_to_i32: $f64_to_i32:expr;
        unpack_f16: $unpack_f16:expr; pack_f16: $pack_f16:expr;
        unpack_u16: $unpack_u16:expr; pack_u16: $pack_u16:expr;
        unpack_high: $unpack_high:expr; pack_high: $pack_high:expr;
        unpack_u8: $unpack_u8:expr; pack_u8: $pack_u8:expr;
        zip_32: $zip_32:expr; zip_64: $zip_64:expr;
        reverse_32: $reverse_32:expr; reverse_64: $reverse_64:expr;
        evens_32: $evens_32:expr; evens_64: $evens_64:expr;
        finish_streams: $finish_streams:expr;
        $(two_to_bf16: $two_to_bf16:path; two_to_bytes: $two_to_bytes:path;)?
        $(turned_wide: $turned_wide:path;)? $(permuted: $permuted:path;)?
        $(exchanged: $exchanged:path;)? $(settle: $settle:path;)?
        $(load_masked: [$load_words:path, $load_halves:path, $load_bytes:path];
        store_masked: [$store_words:path, $store_halves:path, $store_bytes:path];)?
    ) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $Token(());

        impl $Token {
            /// The back end, if this processor has its instructions.
            #[inline]
            pub fn detect() -> Option<Self> {
                ($(std::arch::$detected!($feature))&&*).then_some(Self(()))
            }

            /// The back end, without asking the processor.
            ///
            /// # Safety
            /// [`Self::detect`] would succeed.
            #[inline(always)]
            pub const unsafe fn new_unchecked() -> Self {
                Self(())
            }
        }

        /// A value of any type. The optimiser drops the fields that the type does not use.
        #[derive(Clone, Copy)]
        pub struct Reg {
            low: Vector,
            high: Vector,
            #[allow(dead_code)]
            mask: MaskBits,
        }

        /// What fills those fields. Zeros would be written as plain bytes, which the optimiser keeps in memory
        /// and goes on copying in loops that carry a value.
        // SAFETY: the fields are plain numbers.
        const FILLER: Reg = unsafe { transmute([1i32; size_of::<Reg>() / 4]) };

        // Loads and stores touch exactly `LANES` elements.
        const _: () = assert!(
            size_of::<Vector>() == 4 * $lanes
                && size_of::<Halves>() == 2 * $lanes
                && size_of::<Bytes>() == $lanes
        );

        // The callers of these hold a token or a value. What they pack is already in range.
        inlined! {
            fn unpack_f16($a: Halves) -> F32 { proven!($unpack_f16) }
            fn pack_f16($a: F32) -> Halves { proven!($pack_f16) }
            fn unpack_u16($a: Halves) -> I32 { proven!($unpack_u16) }
            fn pack_u16($a: I32) -> Halves { proven!($pack_u16) }
            fn unpack_high($a: Halves) -> I32 { proven!($unpack_high) }
            fn pack_high($a: I32) -> Halves { proven!($pack_high) }
            fn unpack_u8($a: Bytes) -> I32 { proven!($unpack_u8) }
            fn pack_u8($a: I32) -> Bytes { proven!($pack_u8) }
            fn zip_32($a: Vector, $b: Vector) -> [Vector; 2] { proven!($zip_32) }
            fn zip_64($a: Vector, $b: Vector) -> [Vector; 2] { proven!($zip_64) }
        }

        impl Lanes for $Token {
            type Reg = Reg;
            type F32 = F32;
            type F64 = F64;
            type I32 = I32;
            type I64 = I64;
            type Mask32 = Mask32;
            type Mask64 = Mask64;

            inlined! {
                fn constant<T: Type>(self, word: u64) -> Reg {
                    if const { T::DTYPE.size() == 8 } {
                        I64::from_reg(FILLER).splat(word as i64).into_reg()
                    } else if const { T::DTYPE.is(DType::Bool) } {
                        let zero = I32::from_reg(FILLER).splat(0);
                        zero.lt(zero.splat(word as i64 & 255)).into_reg()
                    } else {
                        I32::from_reg(FILLER).splat(word as i64).into_reg()
                    }
                }
                fn widen_int($a: I32) -> I64 { proven!($widen_int) }
                fn narrow_int($a: I64) -> I32 { proven!($narrow_int) }
                fn i32_to_f64($a: I32) -> F64 { proven!($i32_to_f64) }
                fn f64_to_i32($a: F64) -> I32 { proven!($f64_to_i32) }
                fn to_f16_bits(x: F32) -> I32 { unpack_u16(pack_f16(x)) }
                fn from_f16_bits(x: I32) -> F32 { unpack_f16(pack_u16(x)) }
            }
        }

        impl Simd for $Token {
            const LANES: usize = $lanes;
            type Double = Pair<Self>;
            type Single = Self;

            inlined! {
                fn double(self) -> Pair<Self> { Pair(self) }
                fn zip<T: Type>(a: Reg, b: Reg) -> [Reg; 2] {
                    if const { T::DTYPE.size() == 8 } {
                        let (first, second) = (zip_64(a.low, b.low), zip_64(a.high, b.high));
                        [Reg { low: first[0], high: first[1], ..FILLER }, Reg { low: second[0], high: second[1], ..FILLER }]
                    } else if const { T::DTYPE.is(DType::Bool) } {
                        let (zero, one) = (I32::from_reg(FILLER).splat(0), I32::from_reg(FILLER).splat(1));
                        let [first, second] = Self::zip::<i32>(
                            I32::select(Mask32::from_reg(a), one, zero).into_reg(),
                            I32::select(Mask32::from_reg(b), one, zero).into_reg(),
                        );
                        [zero.lt(I32::from_reg(first)).into_reg(), zero.lt(I32::from_reg(second)).into_reg()]
                    } else {
                        let [first, second] = zip_32(a.low, b.low);
                        [Reg { low: first, ..FILLER }, Reg { low: second, ..FILLER }]
                    }
                }
            }

            #[inline(always)]
            unsafe fn load<T: Type>(self, from: *const T) -> Reg {
                // SAFETY: each arm reads `LANES` elements, for which the caller vouches.
                unsafe {
                    if const { T::DTYPE.size() == 8 } {
                        let from = from.cast::<Vector>();
                        Reg { low: from.read_unaligned(), high: from.add(1).read_unaligned(), ..FILLER }
                    } else if const { T::DTYPE.size() == 4 } {
                        Reg { low: from.cast::<Vector>().read_unaligned(), ..FILLER }
                    } else if const { T::DTYPE.is(DType::F16) } {
                        unpack_f16(from.cast::<Halves>().read_unaligned()).into_reg()
                    } else if const { T::DTYPE.is(DType::BF16) } {
                        unpack_high(from.cast::<Halves>().read_unaligned()).into_reg()
                    } else if const { T::DTYPE.is(DType::U8) } {
                        unpack_u8(from.cast::<Bytes>().read_unaligned()).into_reg()
                    } else {
                        let bytes = unpack_u8(from.cast::<Bytes>().read_unaligned());
                        bytes.splat(0).lt(bytes).into_reg()
                    }
                }
            }

            #[inline(always)]
            unsafe fn load_spaced<T: Type, const STEP: isize>(self, from: *const T) -> Reg {
                // SAFETY: the caller vouches for the elements, of which a wide type has two vectors.
                unsafe {
                    if const { STEP == 0 && size_of::<T>() < 4 } {
                        self.load::<T>([*from; $lanes].as_ptr())
                    } else if const { STEP == 0 } {
                        self.constant::<T>((*from).to_word())
                    } else if const { T::DTYPE.size() == 8 } {
                        let high = read_spaced::<T, STEP>(from.offset(STEP * $lanes / 2));
                        Reg { low: read_spaced::<T, STEP>(from), high, ..FILLER }
                    } else {
                        Reg { low: read_spaced::<T, STEP>(from), ..FILLER }
                    }
                }
            }

            #[inline(always)]
            unsafe fn load_turned(self, from: *const i32, stride: isize) -> [Reg; MOST_TURNED] {
                // SAFETY: `self` proves the features, and the caller vouches for the runs.
                let rows = unsafe { turned(from, stride) };
                let (mut values, mut k) = ([FILLER; MOST_TURNED], 0);
                while k < Self::TURNED_ROWS {
                    values[k].low = rows[k];
                    k += 1;
                }
                values
            }

            #[inline(always)]
            unsafe fn store<T: Type>(self, to: *mut T, value: Reg) {
                // SAFETY: the caller vouches for the elements.
                unsafe { write::<T, false>(to, value) }
            }

            #[inline(always)]
            unsafe fn stream<T: Type>(self, to: *mut T, value: Reg) {
                // SAFETY: the caller vouches for the elements and their alignment.
                unsafe { write::<T, true>(to, value) }
            }

            $(#[inline(always)]
            unsafe fn write_two<T: Type, const STREAM: bool>(self, to: *mut T, values: [Reg; 2]) {
                // SAFETY: `self` proves the features, and the caller vouches for the elements.
                unsafe {
                    if const { T::DTYPE.is(DType::BF16) } {
                        $two_to_bf16(F32::from_reg(values[0]).0, F32::from_reg(values[1]).0).write::<STREAM>(to.cast());
                    } else if const { size_of::<T>() == 1 } {
                        $two_to_bytes(values[0].low, values[1].low, T::DTYPE.is(DType::Bool)).write::<STREAM>(to.cast());
                    } else {
                        crate::lanes::simd::write_apart::<Self, T, STREAM>(self, to, values);
                    }
                }
            })?

            $(#[inline(always)]
            fn pair_up<T: Type>(a: Reg, b: Reg, half: usize) -> [Reg; 2] {
                let (low, high) = if const { size_of::<T>() < 8 } {
                    ($exchanged(a.low, b.low, 4 * half), [FILLER.high; 2])
                } else if 2 * half == $lanes {
                    ([a.low, a.high], [b.low, b.high])
                } else {
                    ($exchanged(a.low, b.low, 8 * half), $exchanged(a.high, b.high, 8 * half))
                };
                [Reg { low: low[0], high: high[0], ..FILLER }, Reg { low: low[1], high: high[1], ..FILLER }]
            })?

            $(#[inline(always)]
            fn settle<T: Type>(self, value: Reg) {
                proven!($settle(value.low));
                if const { size_of::<T>() == 8 } {
                    proven!($settle(value.high));
                }
            })?

            $(const TURNS_WIDE: bool = true;

            #[inline(always)]
            unsafe fn load_turned_wide(self, from: *const i64, stride: isize) -> [Reg; MOST_TURNED] {
                let rest = from.wrapping_offset(stride * ($lanes / 2));
                // SAFETY: `self` proves the features, and the caller vouches for the runs.
                let (low, high) = unsafe { ($turned_wide(from, stride), $turned_wide(rest, stride)) };
                let (mut values, mut k) = ([FILLER; MOST_TURNED], 0);
                while k < low.len() {
                    (values[k].low, values[k].high) = (low[k], high[k]);
                    k += 1;
                }
                values
            })?

            $(const PERMUTES: bool = true;

            #[inline(always)]
            unsafe fn permute<T: Type>(self, Reg { low, high, .. }: Reg, order: *const i32) -> Reg {
                // SAFETY: `self` proves the features, and the caller vouches for the order.
                unsafe {
                    let order = self.load::<T>(order.cast());
                    if const { size_of::<T>() == 8 } {
                        Reg { low: $permuted([low, high], order.low), high: $permuted([low, high], order.high), ..FILLER }
                    } else {
                        Reg { low: $permuted([low, low], order.low), ..FILLER }
                    }
                }
            })?

            $(const HAS_PARTS: bool = true;

            #[inline(always)]
            unsafe fn load_part<T: Type>(self, from: *const T, len: usize) -> Reg {
                let [low, high] = first_lanes::<T>(len);
                // SAFETY: the masks have only the caller's elements, and zeros are elements too.
                unsafe {
                    if const { size_of::<T>() == 1 } {
                        self.load::<T>(std::ptr::from_ref(&$load_bytes(low, from.cast())).cast())
                    } else if const { size_of::<T>() == 2 } {
                        self.load::<T>(std::ptr::from_ref(&$load_halves(low, from.cast())).cast())
                    } else {
                        let mut value = Reg { low: $load_words(low, from.cast()), ..FILLER };
                        if const { size_of::<T>() == 8 } {
                            value.high = $load_words(high, from.cast::<i32>().wrapping_add($lanes));
                        }
                        value
                    }
                }
            }

            #[inline(always)]
            unsafe fn store_part<T: Type>(self, to: *mut T, len: usize, value: Reg) {
                let [low, high] = first_lanes::<T>(len);
                // SAFETY: as above, and each `packed` holds a whole store.
                unsafe {
                    if const { size_of::<T>() == 1 } {
                        let mut packed: Bytes = std::mem::zeroed();
                        self.store::<T>((&raw mut packed).cast(), value);
                        $store_bytes(to.cast(), low, packed);
                    } else if const { size_of::<T>() == 2 } {
                        let mut packed: Halves = std::mem::zeroed();
                        self.store::<T>((&raw mut packed).cast(), value);
                        $store_halves(to.cast(), low, packed);
                    } else {
                        $store_words(to.cast(), low, value.low);
                        if const { size_of::<T>() == 8 } {
                            $store_words(to.cast::<i32>().wrapping_add($lanes), high, value.high);
                        }
                    }
                }
            })?

            #[inline(always)]
            fn finish_streams(self) {
                proven!($finish_streams)
            }

            #[inline(always)]
            unsafe fn enter<K: Task>(self, task: &K, shared: &K::Shared, own: K::Own) -> K::Output {
                // SAFETY: `self` proves the features, and the caller meets the task's requirements.
                unsafe { enter(task, shared, own) }
            }

            #[inline]
            $(#[target_feature(enable = $feature)])*
            unsafe fn section<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
        }

        /// # Safety
        /// As [`Simd::load_spaced`], for one vector of elements, and `STEP` is not 0.
        #[inline(always)]
        #[allow(clippy::missing_transmute_annotations)]
        unsafe fn read_spaced<T, const STEP: isize>(from: *const T) -> Vector {
            // SAFETY: each arm depends on those elements only.
            unsafe {
                if const { STEP == -1 } {
                    let $a = from.add(1).cast::<Vector>().sub(1).read_unaligned();
                    if const { size_of::<T>() == 8 } { $reverse_64 } else { $reverse_32 }
                } else if const { size_of::<T>() == 8 } {
                    let $a = from.cast::<i64>();
                    $evens_64
                } else {
                    let $a = from.cast::<i32>();
                    $evens_32
                }
            }
        }

        /// # Safety
        /// As [`Simd::stream`] if `STREAM`, else as [`Simd::store`].
        #[inline(always)]
        unsafe fn write<T: Type, const STREAM: bool>(to: *mut T, value: Reg) {
            // SAFETY: each arm writes `LANES` elements, for which the caller vouches.
            unsafe {
                if const { T::DTYPE.size() == 8 } {
                    value.low.write::<STREAM>(to.cast());
                    value.high.write::<STREAM>(to.cast::<Vector>().add(1));
                } else if const { T::DTYPE.size() == 4 } {
                    value.low.write::<STREAM>(to.cast());
                } else if const { T::DTYPE.is(DType::F16) } {
                    pack_f16(F32::from_reg(value)).write::<STREAM>(to.cast());
                } else if const { T::DTYPE.is(DType::BF16) } {
                    pack_high(round_to_bf16::<$Token>(F32::from_reg(value))).write::<STREAM>(to.cast());
                } else if const { T::DTYPE.is(DType::U8) } {
                    pack_u8(I32::from_reg(value)).write::<STREAM>(to.cast());
                } else {
                    // This gives 0 or 1 even from a register that holds no mask.
                    let zero = I32::from_reg(FILLER).splat(0);
                    let bytes = pack_u8(I32::select(Mask32::from_reg(value), zero.splat(1), zero));
                    bytes.write::<STREAM>(to.cast());
                }
            }
        }

        /// # Safety
        /// The processor has the features, and whatever `task` requires holds.
        #[inline(never)]
        $(#[target_feature(enable = $feature)])*
        unsafe fn enter<K: Task>(task: &K, shared: &K::Shared, own: K::Own) -> K::Output {
            if const { K::ALIGNS_FRAME } {
                super::align_frame::<Vector>();
            }
            // SAFETY: the caller meets the task's requirements.
            unsafe { task.run($Token(()), shared, own) }
        }

        /// Keeps a slow path out of the loop. It is apart from `run_rare` because rustc drops
        /// `#[inline(never)]` from a function with target features whose caller has none. So it must
        /// not copy the registers, which it would do in halves that stall the next load.
        #[cold]
        #[inline(never)]
        fn out_of_line<P: Case, R: Real>(a: &R, b: &R) -> R {
            proven!(run_rare::<P, R>(a, b))
        }

        #[inline]
        $(#[target_feature(enable = $feature)])*
        fn run_rare<P: Case, R: Real>(a: &R, b: &R) -> R {
            P::run(*a, *b)
        }
    };
}
