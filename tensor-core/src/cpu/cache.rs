//! What kernels assume of the cache, and ask of it.

/// In bytes.
pub const CACHE_LINE: usize = 64;

/// Asks for the cache line at any address. Stable Rust has no such hint on Arm.
#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    // SAFETY: a prefetch has no effect but on the cache.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_address.cast());
    }
}
