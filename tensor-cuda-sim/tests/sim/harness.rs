//! Safe wrappers for the driver's functions, and a frame for short kernels.
#![allow(unsafe_code)]

use std::ffi::{CString, c_void};
use std::ptr::{null, null_mut};
use tensor_cuda_sim::driver::*;

pub const POISON: u32 = 0xCDCD_CDCD;

/// A `CUresult`, and its cause.
pub type Failure = (i32, String);

/// Calls a driver function. With `-> _`, its first argument is the result.
macro_rules! call {
    ($f:ident($($argument:expr),*) -> _) => {{
        let mut out = std::mem::MaybeUninit::zeroed();
        let outcome = $crate::harness::call!($f(Some(&mut out) $(, $argument)*));
        #[allow(unsafe_code)]
        // SAFETY: every result is a number, and was zeroed.
        let value = unsafe { out.assume_init() };
        outcome.map(|()| value)
    }};
    ($f:ident($($argument:expr),*)) => {{
        #[allow(unsafe_code)]
        // SAFETY: the tests pass only valid host pointers.
        let code = unsafe { tensor_cuda_sim::driver::$f($($argument),*) };
        $crate::harness::check(code)
    }};
}
pub(crate) use call;

pub fn check(code: i32) -> Result<(), Failure> {
    let mut cause = [0u8; 512];
    // SAFETY: the capacity is the buffer's.
    let len = unsafe { tensor_cuda_sim_last_failure(cause.as_mut_ptr().cast(), cause.len()) };
    if code == 0 { Ok(()) } else { Err((code, String::from_utf8_lossy(&cause[..len]).into())) }
}

#[track_caller]
pub fn assert_fails<T: std::fmt::Debug>(outcome: Result<T, Failure>, code: i32, cause: &str) {
    let failure = outcome.expect_err(cause);
    assert!(failure.0 == code && failure.1.contains(cause), "{failure:?} is not {code}, {cause}");
}

pub fn use_device(device: i32) {
    call!(cuInit(0)).unwrap();
    let context = call!(cuDevicePrimaryCtxRetain(device) -> _).unwrap();
    call!(cuCtxSetCurrent(context)).unwrap();
}

pub fn allocate(words: usize) -> u64 {
    call!(cuMemAlloc_v2(words * 4) -> _).unwrap()
}

pub fn upload(words: &[u32]) -> u64 {
    let address = allocate(words.len());
    call!(cuMemcpyHtoDAsync_v2(address, words.as_ptr().cast(), words.len() * 4, 0)).unwrap();
    address
}

pub fn download(address: u64, len: usize) -> Vec<u32> {
    let mut words = vec![0u32; len];
    call!(cuMemcpyDtoHAsync_v2(words.as_mut_ptr().cast(), address, len * 4, 0)).unwrap();
    words
}

/// Puts a header on line 1, and `text` from line 2.
pub fn module(text: &str) -> CString {
    CString::new(format!(".version 6.0 .target sm_50 .address_size 64\n{text}")).unwrap()
}

/// Loads the kernel named `k`.
pub fn load(text: &str) -> Result<Handle, Failure> {
    let text = module(text);
    let module = call!(cuModuleLoadDataEx(text.as_ptr().cast(), 0, null(), null_mut()) -> _)?;
    call!(cuModuleGetFunction(module, c"k".as_ptr()) -> _)
}

/// A kernel with `body` on line 3. `%out` is its argument, `%t` the thread, and `%own` the address
/// of that thread's word.
pub fn frame(body: &str) -> String {
    format!(
        ".entry k(.param .u64 out) {{ .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %r<8>, %t; \
         .reg .b64 %d<4>, %out, %own; .reg .f32 %f<4>; ld.param.u64 %out, [out]; \
         mov.u32 %t, %tid.x; mad.wide.u32 %own, %t, 4, %out;\n{body}\n}}"
    )
}

pub fn launch(
    kernel: Handle,
    grid: [u32; 3],
    block: [u32; 3],
    arguments: &[u64],
) -> Result<(), Failure> {
    let pointers: Vec<*const c_void> =
        arguments.iter().map(|a| std::ptr::from_ref(a).cast()).collect();
    let ([gx, gy, gz], [bx, by, bz]) = (grid, block);
    call!(cuLaunchKernel(kernel, gx, gy, gz, bx, by, bz, 0, 0, pointers.as_ptr(), null()))
}

/// Runs one block of a framed kernel, and returns the `words` that `%out` points to.
pub fn run(body: &str, threads: u32, words: usize) -> Result<Vec<u32>, Failure> {
    use_device(0);
    let out = allocate(words);
    launch(load(&frame(body))?, [1; 3], [threads, 1, 1], &[out])?;
    Ok(download(out, words))
}
