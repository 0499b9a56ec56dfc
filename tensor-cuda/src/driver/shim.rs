//! Defines the driver's functions that cust calls, and forwards each to `libcuda.so.1`, which is
//! opened at the first call. A function that is missing here is a link error that names it.

use libloading::Library;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_void};
use std::path::Path;
use std::sync::OnceLock;

pub const NO_DEVICE: i32 = 100;
const NOT_FOUND: i32 = 500;
const UNKNOWN: i32 = 999;

const NAME: &str = "libcuda.so.1";

/// The library, or why it could not be opened, and whether it is the one that NVIDIA's own open.
static LIBRARY: OnceLock<(Result<Library, String>, bool)> = OnceLock::new();

thread_local!(static LAST_FAILURE: Cell<i32> = const { Cell::new(UNKNOWN) });

/// Opens `path` as the driver, unless one has been looked for already.
///
/// # Safety
/// `path` implements the CUDA driver API.
pub unsafe fn open(path: &Path) -> Result<&'static Library, &'static str> {
    // SAFETY: the caller's promise.
    let opened = || unsafe { Library::new(path) }.map_err(|error| error.to_string());
    LIBRARY.get_or_init(|| (opened(), path.ends_with(NAME))).0.as_ref().map_err(String::as_str)
}

pub fn library() -> Result<&'static Library, &'static str> {
    // SAFETY: this is the name of NVIDIA's driver.
    unsafe { open(NAME.as_ref()) }
}

/// Whether the driver is one that NVIDIA's libraries would not find.
pub fn is_stand_in() -> bool {
    LIBRARY.get().is_some_and(|&(_, is_nvidias)| !is_nvidias)
}

/// The code of this thread's last failed call. cust reports many codes as one.
pub fn last_failure() -> i32 {
    LAST_FAILURE.get()
}

/// The driver's name for a code.
pub fn name_of(code: i32) -> Option<String> {
    type GetName = unsafe extern "C" fn(i32, *mut *const c_char) -> i32;
    let mut name = std::ptr::null();
    // SAFETY: that is the function's type, and on success it gives a static C string.
    unsafe {
        let found = library().ok()?.get::<GetName>(b"cuGetErrorName").ok()?(code, &mut name) == 0;
        found.then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
    }
}

/// cust receives codes as an enum that lacks the newer ones, which would be undefined behaviour.
fn report(code: i32) -> i32 {
    if code == 0 {
        return 0;
    }
    LAST_FAILURE.set(code);
    UNKNOWN
}

macro_rules! forward {
    ($($name:ident($($argument:ident: $ty:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $ty),*) -> i32 {
            type Function = unsafe extern "C" fn($($ty),*) -> i32;
            static FUNCTION: OnceLock<Result<Function, i32>> = OnceLock::new();
            let function = FUNCTION.get_or_init(|| {
                let library = library().map_err(|_| NO_DEVICE)?;
                // SAFETY: that is the function's type, and the library is never closed.
                let symbol = unsafe { library.get::<Function>(stringify!($name).as_bytes()) };
                symbol.map(|symbol| *symbol).map_err(|_| NOT_FOUND)
            });
            report(match function {
                // SAFETY: the caller meets the driver's requirements.
                Ok(function) => unsafe { function($($argument),*) },
                Err(code) => *code,
            })
        }
    )*};
}

type Handle = *mut c_void;

forward! {
    cuInit(flags: u32);
    cuDeviceGetCount(count: *mut i32);
    cuDeviceGet(device: *mut i32, ordinal: i32);
    cuDeviceGetName(name: *mut c_char, capacity: i32, device: i32);
    cuDeviceGetAttribute(value: *mut i32, attribute: u32, device: i32);
    cuDevicePrimaryCtxRetain(context: *mut Handle, device: i32);
    cuDevicePrimaryCtxRelease_v2(device: i32);
    cuCtxSetCurrent(context: Handle);
    cuStreamCreateWithPriority(stream: *mut Handle, flags: u32, priority: i32);
    cuStreamSynchronize(stream: Handle);
    cuStreamDestroy_v2(stream: Handle);
    cuMemGetInfo_v2(free: *mut usize, total: *mut usize);
    cuMemAlloc_v2(address: *mut u64, bytes: usize);
    cuMemFree_v2(address: u64);
    cuMemsetD8Async(address: u64, byte: u8, bytes: usize, stream: Handle);
    cuMemcpyHtoDAsync_v2(to: u64, from: *const c_void, bytes: usize, stream: Handle);
    cuMemcpyDtoHAsync_v2(to: *mut c_void, from: u64, bytes: usize, stream: Handle);
    cuMemcpyDtoDAsync_v2(to: u64, from: u64, bytes: usize, stream: Handle);
    cuModuleLoadDataEx(
        module: *mut Handle, image: *const c_void, count: u32, options: *mut u32, values: *mut Handle
    );
    cuModuleGetFunction(function: *mut Handle, module: Handle, name: *const c_char);
    cuModuleUnload(module: Handle);
    cuLaunchKernel(
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, block_x: u32, block_y: u32,
        block_z: u32, shared_bytes: u32, stream: Handle, arguments: *mut Handle, extra: *mut Handle
    );
}
