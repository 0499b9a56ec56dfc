//! The exported C functions: those of the CUDA driver API that `tensor-cuda` calls, and
//! `tensor_cuda_sim_*` for tests.
//!
//! Each `cu*` function takes the arguments that NVIDIA documents and returns a `CUresult`. Handles
//! are small integers that are checked at each use. No panic leaves a function.
#![allow(unsafe_code)]

/// Defines exported functions whose bodies may use `?` on an `Outcome`.
///
/// They never call one another: the loader could bind such a call to a symbol of the same name in
/// the program.
macro_rules! export {
    ($(fn $name:ident($($argument:tt: $ty:ty),* $(,)?) $body:block)*) => {$(
        #[doc = concat!("The driver's `", stringify!($name), "`.")]
        ///
        /// # Safety
        /// Host pointers must be valid for what the CUDA driver API does with them.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $ty),*) -> i32 {
            super::boundary(stringify!($name), || $body)
        }
    )*};
}

mod context;
mod device;
mod memory;
mod module;
mod probes;
mod state;
mod stream;

pub use {context::*, device::*, memory::*, module::*, probes::*, stream::*};

use crate::error::{Code, Outcome};
use std::ffi::c_char;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A context, module, function or stream.
pub type Handle = usize;

/// A place for a result. As a C argument it is a pointer that may be null.
pub type Out<'a, T> = Option<&'a mut std::mem::MaybeUninit<T>>;

fn put<T>(out: Out<T>, value: T) -> Outcome {
    out.ok_or(Code::InvalidValue)?.write(value);
    Ok(())
}

/// Copies as much of `text` as fits, with a final NUL, and returns the length copied.
///
/// # Safety
/// `buffer` must be null or have room for `capacity` bytes.
unsafe fn put_text(buffer: *mut c_char, capacity: usize, text: &str) -> usize {
    if buffer.is_null() || capacity == 0 {
        return 0;
    }
    let len = text.len().min(capacity - 1);
    // SAFETY: `len + 1 <= capacity`.
    unsafe {
        buffer.copy_from(text.as_ptr().cast(), len);
        buffer.add(len).write(0);
    }
    len
}

fn boundary(function: &str, body: impl FnOnce() -> Outcome) -> i32 {
    let failure = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return Code::Success as i32,
        Ok(Err(failure)) => failure,
        Err(_) => Code::Unknown.because("the stand-in driver panicked"),
    };
    if !failure.cause.is_empty() {
        // Not `eprintln!`, which panics if the stream is closed.
        _ = writeln!(std::io::stderr(), "tensor-cuda-sim: {function}: {}", failure.cause);
    }
    probes::record_failure(failure.cause);
    failure.code as i32
}
