//! What a CPU back end adds to the primitives: memory access, and its instruction set.
#![allow(unsafe_code)]

use super::Lanes;
use crate::Type;

/// The most [`Simd::TURNED_ROWS`].
pub const MOST_TURNED: usize = 16;

/// The values that one [`Simd::load_turned_wide`] gives.
pub const WIDE_TURNED: usize = 4;

/// The [`Simd::TURNED_ROWS`] of a back end with so many lanes.
#[inline(always)]
pub const fn turned_rows(lanes: usize) -> usize {
    if lanes < MOST_TURNED { MOST_TURNED / 2 } else { MOST_TURNED }
}

/// A CPU back end. A value of the type proves that the processor has its instructions.
pub trait Simd: Lanes + Send + Sync + 'static {
    /// Lanes in each value, whatever its type: a power of two, at most 64.
    const LANES: usize;
    /// The values that one [`load_turned`](Self::load_turned) gives.
    const TURNED_ROWS: usize = turned_rows(Self::LANES);
    /// Whether it has [`load_turned_wide`](Self::load_turned_wide).
    const TURNS_WIDE: bool = false;
    /// Whether it has [`permute`](Self::permute).
    const PERMUTES: bool = false;
    /// Whether it has [`load_part`](Self::load_part) and [`store_part`](Self::store_part).
    const HAS_PARTS: bool = false;
    /// The same instruction set with twice the lanes, in independent registers, which hides the
    /// latency of a dependency chain. The portable back end is its own double.
    type Double: Simd;
    /// The back end that this one doubles, however often, or else itself.
    type Single: Simd;

    /// See [`Simd::Double`].
    fn double(self) -> Self::Double;

    /// The lanes of two values of type `T` in turn, `a0 b0 a1 b1 ..`, cut into two values again.
    fn zip<T: Type>(a: Self::Reg, b: Self::Reg) -> [Self::Reg; 2];

    /// A step in merging the lanes of each of `LANES` values, which starts with `half` at `LANES / 2`. Given
    /// what is left of values `k` and `k + half`, it gives their lanes `i`, and in the same places their
    /// lanes `i + half`. After the step for 1, value `k` is in lane `k`. Until then, the places depend on the
    /// back end, but not on `T`.
    #[inline(always)]
    fn pair_up<T: Type>(a: Self::Reg, b: Self::Reg, _half: usize) -> [Self::Reg; 2] {
        Self::zip::<T>(a, b)
    }

    /// A hint to have computed a value of type `T` by now. The optimiser otherwise moves work past the branches that
    /// follow it, and spills its arguments.
    #[inline(always)]
    fn settle<T: Type>(self, _value: Self::Reg) {}

    /// Reads `LANES` elements, widening them to their form in a register.
    ///
    /// # Safety
    /// They are readable and initialised. `from` need only be aligned for `T`.
    unsafe fn load<T: Type>(self, from: *const T) -> Self::Reg;

    /// Reads `LANES` elements that are `STEP` elements apart. Others may be writing those between.
    ///
    /// # Safety
    /// As `load`. `STEP` is 0, or if `T` has 4 or 8 bytes it may be -1 or 2.
    unsafe fn load_spaced<T: Type, const STEP: isize>(self, from: *const T) -> Self::Reg;

    /// Reads `LANES` runs of adjacent 32-bit elements, `stride` elements apart. Value `k` has
    /// element `k` of each run, up to [`TURNED_ROWS`](Self::TURNED_ROWS).
    ///
    /// # Safety
    /// As `load`, for runs of that many elements.
    unsafe fn load_turned(self, from: *const i32, stride: isize) -> [Self::Reg; MOST_TURNED];

    /// As `load_turned`, for runs of [`WIDE_TURNED`] 64-bit elements.
    ///
    /// # Safety
    /// As that.
    ///
    /// # Panics
    /// Unless it [`TURNS_WIDE`](Self::TURNS_WIDE).
    unsafe fn load_turned_wide(
        self,
        _from: *const i64,
        _stride: isize,
    ) -> [Self::Reg; MOST_TURNED] {
        unreachable!("this back end turns only 32-bit elements")
    }

    /// Chooses among the 32-bit words of a value, whose elements have 4 or 8 bytes. `order` has an entry for
    /// each word, whose low bits are a place among `LANES` words: the last so many if it is negative, and
    /// else the first. Each `LANES` entries have one sign.
    ///
    /// # Safety
    /// Those entries are readable.
    ///
    /// # Panics
    /// Unless it [`PERMUTES`](Self::PERMUTES).
    unsafe fn permute<T: Type>(self, _value: Self::Reg, _order: *const i32) -> Self::Reg {
        unreachable!("this back end does not permute")
    }

    /// Writes `LANES` elements, rounding to a half type.
    ///
    /// # Safety
    /// They are writable. `to` need only be aligned for `T`.
    unsafe fn store<T: Type>(self, to: *mut T, value: Self::Reg);

    /// As `store`, but past the cache where the instruction set can.
    ///
    /// # Safety
    /// As `store`; `to` is aligned to the size of the whole write or to 64 bytes, whichever is
    /// less; and this thread calls `finish_streams` before the memory is used again.
    unsafe fn stream<T: Type>(self, to: *mut T, value: Self::Reg);

    /// Writes one value after another, as `stream` does if `STREAM` and else as `store`.
    ///
    /// # Safety
    /// As that, for one write of twice the elements.
    #[inline(always)]
    unsafe fn write_two<T: Type, const STREAM: bool>(self, to: *mut T, values: [Self::Reg; 2]) {
        // SAFETY: passed on from the caller.
        unsafe { write_apart::<Self, T, STREAM>(self, to, values) }
    }

    /// Reads the first `len` elements, and gives zeros for the rest.
    ///
    /// # Safety
    /// As `load`, for those, and `len` is at most `LANES`.
    ///
    /// # Panics
    /// Unless it [`HAS_PARTS`](Self::HAS_PARTS).
    unsafe fn load_part<T: Type>(self, _from: *const T, _len: usize) -> Self::Reg {
        unreachable!("this back end has only whole loads")
    }

    /// Writes the first `len` elements.
    ///
    /// # Safety
    /// As `store`, for those, and otherwise as `load_part`.
    ///
    /// # Panics
    /// As `load_part`.
    unsafe fn store_part<T: Type>(self, _to: *mut T, _len: usize, _value: Self::Reg) {
        unreachable!("this back end has only whole stores")
    }

    /// Orders earlier `stream`s before later accesses.
    fn finish_streams(self);

    /// Runs `task` in a function of its own, compiled for this instruction set.
    ///
    /// # Safety
    /// Whatever `task` requires.
    unsafe fn enter<K: Task>(self, task: &K, shared: &K::Shared, own: K::Own) -> K::Output;

    /// Runs `work` in a function compiled for this instruction set, which the optimiser may inline
    /// into `enter`. It keeps the frames of unoptimised builds small. Each call that forwards it adds to
    /// the time that a loop takes to compile, so call that of [`Single`](Self::Single).
    ///
    /// # Safety
    /// The processor has the instructions.
    unsafe fn section<R>(work: impl FnOnce() -> R) -> R;
}

/// # Safety
/// As [`Simd::write_two`].
#[inline(always)]
pub(super) unsafe fn write_apart<S: Simd, T: Type, const STREAM: bool>(
    isa: S,
    to: *mut T,
    [first, second]: [S::Reg; 2],
) {
    // SAFETY: the caller vouches for both halves, and half of an aligned write is aligned.
    unsafe {
        if const { STREAM } {
            isa.stream(to, first);
            isa.stream(to.add(S::LANES), second);
        } else {
            isa.store(to, first);
            isa.store(to.add(S::LANES), second);
        }
    }
}

/// Work to be compiled once for each instruction set.
///
/// `self` and `shared` are separate arguments of [`Simd::enter`], so that the optimiser knows that
/// no store changes them and keeps what it reads from them in registers.
pub trait Task {
    /// Read-only input.
    type Shared: ?Sized;
    /// Input by value.
    type Own;
    /// The result.
    type Output;

    /// Whether its frame is aligned for the vector registers that it spills. That takes up one of the
    /// registers that addresses need.
    const ALIGNS_FRAME: bool = true;

    /// Does the work. Mark it `#[inline(always)]`.
    ///
    /// # Safety
    /// Each task states its own requirements.
    unsafe fn run<S: Simd>(&self, isa: S, shared: &Self::Shared, own: Self::Own) -> Self::Output;
}

/// `number`, of which the optimiser then knows nothing. It would otherwise prepare an address for
/// each of many loads at each turn of a loop, and have no registers to keep them in.
#[inline(always)]
pub fn opaque(number: usize) -> usize {
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    let number = {
        let mut number = number;
        // SAFETY: the assembly is empty.
        unsafe {
            std::arch::asm!("/* {} */", inout(reg) number, options(pure, nomem, nostack, preserves_flags));
        }
        number
    };
    number
}
