//! Which core a thread is on, where the system tells.
//!
//! Linux wakes a thread on the core of its waker if no other is idle at that instant, and can then
//! leave them together for many jobs.

/// The number of this thread's core, which can change at any moment.
#[inline]
pub fn current() -> Option<usize> {
    // SAFETY: it has no requirements.
    #[cfg(all(target_os = "linux", not(miri)))]
    return usize::try_from(unsafe { libc::sched_getcpu() }).ok();
    #[cfg(not(all(target_os = "linux", not(miri))))]
    None
}

/// Moves this thread to another core that it may use, if there is one. It is free to come back.
///
/// It stays under any filter of system calls, because some kill a process that asks.
#[cold]
pub fn leave(_core: usize) {
    #[cfg(all(target_os = "linux", not(miri)))]
    // SAFETY: zeros are an empty set, the core is within one, and the size is that of one.
    unsafe {
        let (mut allowed, size) = (std::mem::zeroed(), size_of::<libc::cpu_set_t>());
        if _core < 8 * size
            && libc::prctl(libc::PR_GET_SECCOMP, 0usize, 0usize, 0usize, 0usize) == 0
            && libc::sched_getaffinity(0, size, &mut allowed) == 0
        {
            let mut others = allowed;
            libc::CPU_CLR(_core, &mut others);
            // An empty set is refused.
            if libc::sched_setaffinity(0, size, &others) == 0 {
                libc::sched_setaffinity(0, size, &allowed);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::thread::available_parallelism;

    #[test]
    fn a_thread_that_leaves_may_still_use_every_core() {
        let before = available_parallelism().unwrap();
        for core in [super::current().unwrap_or(0), 1 << 20] {
            super::leave(core);
            assert_eq!(available_parallelism().unwrap(), before);
        }
    }
}
