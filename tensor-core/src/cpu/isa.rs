//! Choosing the instruction set at run time.

use crate::error::or_panic;
use crate::{Error, Result};
use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::sync::OnceLock;
use std::thread::LocalKey;
use tensor_ir::lanes::{self, Simd, Task};

/// Caps the instruction set for a whole process.
const VARIABLE: &str = "TENSOR_ISA";

/// Its value when it was first needed.
fn variable() -> &'static OsStr {
    static VALUE: OnceLock<OsString> = OnceLock::new();
    VALUE.get_or_init(|| std::env::var_os(VARIABLE).unwrap_or_default())
}

/// An instruction set that kernels are compiled for. All of them give the same bits, except in
/// matrix products, convolution and sparse products.
///
/// The best one that the processor has is used, unless the environment variable `TENSOR_ISA`
/// (`portable`, `neon`, `avx2` or `avx512`) or [`with_isa`] asks for a lower one. AVX-512 leaves to
/// AVX2 the few jobs that are faster there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
// The compiler would store it as a byte and load it as a word, which stalls a small job.
#[repr(u32)]
pub enum Isa {
    /// Plain scalar code, for any processor.
    Portable,
    /// NEON, on 64-bit Arm.
    Neon,
    /// AVX2 with FMA and F16C.
    Avx2,
    /// AVX-512 F, BW, DQ and VL.
    Avx512,
}

impl Isa {
    const ALL: [Self; 4] = [Self::Portable, Self::Neon, Self::Avx2, Self::Avx512];

    /// Those that this processor has, from the lowest up.
    pub fn available() -> impl DoubleEndedIterator<Item = Self> + Clone {
        Self::ALL.into_iter().filter(|isa| isa.is_available())
    }

    /// The one that work started on this thread uses.
    ///
    /// # Panics
    /// If `TENSOR_ISA` is set to something that names none.
    #[track_caller]
    pub fn current() -> Self {
        or_panic(Supported::current()).isa()
    }

    fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            #[cfg(target_arch = "aarch64")]
            Self::Neon => lanes::Neon::detect().is_some(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => lanes::Avx2::detect().is_some(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => lanes::Avx512::detect().is_some(),
            _ => false,
        }
    }
}

/// Its name in `TENSOR_ISA`.
impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_ascii_lowercase())
    }
}

// A thread that has chosen none is given the default when it first needs one.
thread_local!(pub(super) static CHOSEN: Cell<Option<Supported>> = const { Cell::new(None) });

/// Runs `work` with the best available instruction set that is no higher than `isa`, for all
/// tensor operations that it starts on this thread. It overrides `TENSOR_ISA`.
///
/// ```
/// use tensor_core::{Isa, prelude::*, with_isa};
///
/// let x = Tensor::from([2.0f32, 3.0]);
/// for isa in Isa::available() {
///     assert_eq!(with_isa(isa, || x.sqrt().eval()), x.sqrt().eval());
/// }
/// ```
pub fn with_isa<R>(isa: Isa, work: impl FnOnce() -> R) -> R {
    with_setting(&CHOSEN, Some(Supported::at_most(isa)), work)
}

/// Runs `work` with a thread-local setting, and restores the old one even after a panic.
pub(super) fn with_setting<T: Copy, R>(
    key: &'static LocalKey<Cell<T>>,
    value: T,
    work: impl FnOnce() -> R,
) -> R {
    struct Restore<T: Copy + 'static>(&'static LocalKey<Cell<T>>, T);

    impl<T: Copy> Drop for Restore<T> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }

    let _restore = Restore(key, key.replace(value));
    work()
}

/// Evaluates `$simd` with `$S` as the SIMD back end of an instruction set, or else `$portable`.
macro_rules! by_back_end {
    ($isa:expr, $S:ident => $simd:expr, $portable:expr) => {
        by_back_end!(@ $isa, $S, $simd, $portable; "aarch64" Neon, "x86_64" Avx2, "x86_64" Avx512)
    };
    (@ $isa:expr, $S:ident, $simd:expr, $portable:expr; $($arch:literal $Name:ident),*) => {
        match $isa {
            $(#[cfg(target_arch = $arch)]
            Isa::$Name => {
                type $S = lanes::$Name;
                $simd
            })*
            _ => $portable,
        }
    };
}

/// An instruction set that this processor is known to have.
#[derive(Clone, Copy, Debug)]
pub struct Supported(Isa);

impl Supported {
    /// The one that every processor has.
    pub const PORTABLE: Self = Self(Isa::Portable);

    fn at_most(cap: Isa) -> Self {
        Self(Isa::available().rfind(|&isa| isa <= cap).unwrap_or(Isa::Portable))
    }

    /// The one for work that starts on this thread.
    #[inline]
    pub fn current() -> Result<Self> {
        Self::usable().map_or_else(Self::refusal, Ok)
    }

    /// As [`current`](Self::current), in less code. If there is none, [`refusal`](Self::refusal) says why.
    #[inline(always)]
    pub(super) fn usable() -> Option<Self> {
        CHOSEN.get().or_else(Self::choose_default)
    }

    #[cold]
    #[inline(never)]
    pub(super) fn refusal<T>() -> Result<T> {
        Err(Error::Argument(format!(
            "{VARIABLE} is {:?}, but must be portable, neon, avx2 or avx512",
            variable()
        )))
    }

    /// Each thread does this once.
    #[cold]
    fn choose_default() -> Option<Self> {
        static DEFAULT: OnceLock<Option<Supported>> = OnceLock::new();
        CHOSEN.set(*DEFAULT.get_or_init(|| {
            let name = variable().to_string_lossy().trim().to_ascii_lowercase();
            let named =
                Isa::ALL.into_iter().rfind(|isa| name.is_empty() || name == isa.to_string());
            named.map(Self::at_most)
        }));
        CHOSEN.get()
    }

    /// Which one it is.
    #[inline]
    pub fn isa(self) -> Isa {
        self.0
    }

    /// AVX2 in place of AVX-512, which implies it.
    #[inline]
    pub fn at_most_avx2(self) -> Self {
        if self.0 == Isa::Avx512 { Self(Isa::Avx2) } else { self }
    }

    /// The widest SIMD back end, up to this one, whose register `len` elements fill.
    #[inline]
    pub fn filled_by(self, len: usize) -> Option<Self> {
        [self, self.at_most_avx2()].into_iter().find(|isa| (2..=len).contains(&isa.lanes()))
    }

    /// The `LANES` of the back end that [`enter`](Self::enter) gives a task.
    #[inline]
    pub fn lanes(self) -> usize {
        by_back_end!(self.0, S => S::LANES, lanes::Scalar::LANES)
    }

    /// The `HAS_PARTS` of that back end.
    #[inline]
    pub fn has_parts(self) -> bool {
        self.0 == Isa::Avx512
    }

    /// The `TURNS_WIDE` of that back end.
    #[inline]
    pub fn turns_wide(self) -> bool {
        self.0 == Isa::Avx2
    }

    /// The `PERMUTES` of that back end.
    #[inline]
    pub fn permutes(self) -> bool {
        self.0 == Isa::Avx2
    }

    /// Orders stores that went past the cache before later accesses.
    #[inline]
    pub fn finish_streams(self) {
        struct Fence;

        impl Task for Fence {
            type Shared = ();
            type Own = ();
            type Output = ();

            #[inline(always)]
            unsafe fn run<S: Simd>(&self, isa: S, (): &(), (): ()) {
                isa.finish_streams();
            }
        }

        // SAFETY: the task requires nothing.
        unsafe { self.enter(&Fence, &(), ()) }
    }

    /// Runs the version of `task` that was compiled for this instruction set.
    ///
    /// # Safety
    /// Whatever `task` requires.
    #[inline(always)]
    pub unsafe fn enter<K: Task>(self, task: &K, shared: &K::Shared, own: K::Own) -> K::Output {
        // SAFETY: the processor has this instruction set, and the caller answers for the task.
        unsafe {
            by_back_end!(
                self.0,
                S => S::new_unchecked().enter(task, shared, own),
                lanes::Scalar.enter(task, shared, own)
            )
        }
    }

    /// As [`enter`](Self::enter), but it does nothing without SIMD. Even empty versions of each formula's
    /// loops would add to a program's size.
    ///
    /// # Safety
    /// Whatever `task` requires.
    #[inline(always)]
    #[allow(unused_variables, unused_unsafe, reason = "not every processor has SIMD")]
    pub unsafe fn enter_simd<K: Task<Output = ()>>(
        self,
        task: &K,
        shared: &K::Shared,
        own: K::Own,
    ) {
        // SAFETY: as above.
        unsafe { by_back_end!(self.0, S => S::new_unchecked().enter(task, shared, own), ()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A loop does nothing on a back end that lacks what it needs.
    #[test]
    fn each_says_what_its_back_end_has() {
        struct Abilities;

        impl Task for Abilities {
            type Shared = ();
            type Own = ();
            type Output = (usize, [bool; 3]);

            unsafe fn run<S: Simd>(&self, _: S, (): &(), (): ()) -> Self::Output {
                (S::LANES, [S::HAS_PARTS, S::TURNS_WIDE, S::PERMUTES])
            }
        }

        for isa in Isa::available().map(Supported) {
            let said = (isa.lanes(), [isa.has_parts(), isa.turns_wide(), isa.permutes()]);
            // SAFETY: the task requires nothing.
            assert_eq!(unsafe { isa.enter(&Abilities, &(), ()) }, said);
        }
    }
}
