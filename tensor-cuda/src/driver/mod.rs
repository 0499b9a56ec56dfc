//! The only module that uses cust: one GPU's context, stream and modules.
//!
//! Every method makes the context current first, so any thread may call it. All work, copies
//! included, goes on the one stream, and so runs in the order that it was queued.
#![allow(unsafe_code)]

mod failure;
mod shim;

pub use failure::Failure;
pub use shim::{is_stand_in, open as open_library};

use cust::context::{Context, CurrentContext};
use cust::device::{Device, DeviceAttribute};
use cust::error::CudaResult;
use cust::memory::{self, DevicePointer};
use cust::module::Module;
use cust::stream::{Stream, StreamFlags};
use cust::sys::{self, CUjit_option, CUresult};
use smallvec::SmallVec;
use std::ffi::{CStr, CString, c_void};
use std::sync::{Mutex, PoisonError};

/// An upload of up to so many bytes, such as a table of windows, does not wait for the GPU.
const SMALL_UPLOAD: usize = 64 << 10;

pub type Outcome<T = ()> = Result<T, Failure>;

fn checked<T>(result: CudaResult<T>) -> Outcome<T> {
    result.map_err(|_| Failure::last())
}

fn status(code: CUresult) -> Outcome {
    if code == CUresult::CUDA_SUCCESS { Ok(()) } else { Err(Failure::last()) }
}

/// Starts the driver, and counts its GPUs.
pub fn device_count() -> Outcome<usize> {
    checked(cust::init(cust::CudaFlags::empty()))?;
    Ok(checked(Device::num_devices())? as usize)
}

/// An entry of a module, valid for as long as the [`Connection`] that loaded it.
pub struct Function(cust::function::Function<'static>);

/// One GPU. The fields are dropped in this order, with the context current.
pub struct Connection {
    modules: Mutex<Vec<Module>>,
    /// Small uploads that the stream may not have read yet. It never grows past its first capacity.
    staged: Mutex<Vec<u8>>,
    stream: Stream,
    context: Context,
    pub name: String,
    pub multiprocessors: usize,
}

impl Connection {
    /// `ordinal` is below [`device_count`].
    pub fn open(ordinal: usize) -> Outcome<Self> {
        let device = checked(Device::get_device(ordinal as u32))?;
        let name = checked(device.name())?;
        let multiprocessors = checked(device.get_attribute(DeviceAttribute::MultiprocessorCount))?;
        // The primary context, which the CUDA runtime and other libraries share.
        let context = checked(Context::new(device))?;
        checked(CurrentContext::set_current(&context))?;
        // A blocking stream stays in order with what other code puts on the null stream.
        let stream = checked(Stream::new(StreamFlags::DEFAULT, None))?;
        let multiprocessors = multiprocessors.max(1) as usize;
        let staged = Mutex::new(Vec::with_capacity(16 * SMALL_UPLOAD));
        Ok(Self { modules: Mutex::default(), staged, stream, context, name, multiprocessors })
    }

    #[inline]
    pub fn make_current(&self) -> Outcome {
        checked(CurrentContext::set_current(&self.context))
    }

    pub fn stream(&self) -> *mut c_void {
        self.stream.as_inner().cast()
    }

    pub fn synchronize(&self) -> Outcome {
        self.make_current()?;
        checked(self.stream.synchronize())
    }

    /// The free and the total bytes.
    pub fn memory(&self) -> Outcome<(usize, usize)> {
        self.make_current()?;
        checked(memory::mem_get_info())
    }

    /// The address of `bytes` new bytes, a multiple of 256.
    pub fn allocate(&self, bytes: usize) -> Outcome<u64> {
        assert!(bytes > 0);
        self.make_current()?;
        // SAFETY: the memory is not read here.
        Ok(checked(unsafe { memory::cuda_malloc::<u8>(bytes) })?.as_raw())
    }

    /// # Safety
    /// `address` came from `allocate`, and no work uses it, queued or to come.
    pub unsafe fn free(&self, address: u64) -> Outcome {
        self.make_current()?;
        // SAFETY: the caller's promise.
        checked(unsafe { memory::cuda_free(DevicePointer::<u8>::from_raw(address)) })
    }

    /// # Safety
    /// The range is this GPU's, and the caller's to write.
    pub unsafe fn fill(&self, address: u64, byte: u8, bytes: usize) -> Outcome {
        self.make_current()?;
        // SAFETY: the caller's promise.
        status(unsafe { sys::cuMemsetD8Async(address, byte, bytes, self.stream.as_inner()) })
    }

    /// # Safety
    /// Both ranges are this GPU's, they do not overlap, and `to` is the caller's to write.
    pub unsafe fn copy(&self, from: u64, to: u64, bytes: usize) -> Outcome {
        self.make_current()?;
        // SAFETY: the caller's promise.
        status(unsafe { sys::cuMemcpyDtoDAsync_v2(to, from, bytes, self.stream.as_inner()) })
    }

    /// # Safety
    /// `from` is readable on the host, and `to` is this GPU's and the caller's to write.
    pub unsafe fn upload(&self, from: *const u8, to: u64, bytes: usize) -> Outcome {
        self.make_current()?;
        // SAFETY: the caller's promise. The driver may read the source after the call has returned, so
        // that is kept until a wait.
        let queue = |from: *const u8| unsafe {
            status(sys::cuMemcpyHtoDAsync_v2(to, from.cast(), bytes, self.stream.as_inner()))
        };
        if bytes > SMALL_UPLOAD {
            queue(from)?;
            return checked(self.stream.synchronize());
        }
        let mut staged = self.staged.lock().unwrap_or_else(PoisonError::into_inner);
        if staged.len() + bytes > staged.capacity() {
            checked(self.stream.synchronize())?;
            staged.clear();
        }
        let start = staged.len();
        // SAFETY: the caller's promise, and elements have no padding.
        staged.extend_from_slice(unsafe { std::slice::from_raw_parts(from, bytes) });
        queue(staged.as_ptr().wrapping_add(start))
    }

    /// # Safety
    /// `from` is this GPU's, and `to` is writable on the host.
    pub unsafe fn download(&self, from: u64, to: *mut u8, bytes: usize) -> Outcome {
        self.make_current()?;
        // SAFETY: the caller's promise, and the copy is over on return.
        status(unsafe {
            sys::cuMemcpyDtoHAsync_v2(to.cast(), from, bytes, self.stream.as_inner())
        })?;
        checked(self.stream.synchronize())
    }

    /// Compiles `ptx`, and finds its entry. A failure comes with the compiler's log.
    pub fn load(&self, ptx: &str, entry: &str) -> Result<Function, (Failure, String)> {
        let without_log = |failure| (failure, String::new());
        let text = CString::new(ptx).expect("PTX has no NUL");
        self.make_current().map_err(without_log)?;
        let module =
            checked(Module::from_ptx_cstr(&text, &[])).map_err(|failure| match failure {
                Failure::OUT_OF_MEMORY => without_log(failure),
                _ => (failure, error_log(&text)),
            })?;
        let function = checked(module.get_function(entry)).map_err(without_log)?;
        // SAFETY: only the lifetime changes. A function is a handle, and `self` keeps its module.
        let function = Function(unsafe {
            std::mem::transmute::<cust::function::Function<'_>, cust::function::Function<'static>>(
                function,
            )
        });
        self.modules.lock().unwrap_or_else(PoisonError::into_inner).push(module);
        Ok(function)
    }

    /// Queues a launch. Each argument is in the low bytes of its word.
    ///
    /// # Safety
    /// `self` loaded `function`, there is a word for each of its parameters, and with these it
    /// touches only memory that the caller may let it.
    #[inline]
    pub unsafe fn launch(
        &self,
        function: &Function,
        blocks: u32,
        threads: u32,
        words: &[u64],
    ) -> Outcome {
        const { assert!(cfg!(target_endian = "little")) };
        let arguments: SmallVec<[*mut c_void; 64]> =
            words.iter().map(|word| std::ptr::from_ref(word).cast_mut().cast()).collect();
        self.make_current()?;
        // SAFETY: the caller's promise. The driver copies the arguments before it returns.
        checked(unsafe { self.stream.launch(&function.0, blocks, threads, 0, &arguments) })
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        // No module may be unloaded while it runs.
        _ = self.synchronize();
    }
}

/// Compiles `text` again to learn why that failed, since cust cannot ask for the log.
fn error_log(text: &CStr) -> String {
    let mut log = vec![0u8; 16 << 10];
    let mut options =
        [CUjit_option::CU_JIT_ERROR_LOG_BUFFER, CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES];
    let mut values = [log.as_mut_ptr().cast(), std::ptr::without_provenance_mut(log.len() - 1)];
    let mut module = std::ptr::null_mut();
    // SAFETY: there are two options with two values, and the log has the size given.
    unsafe {
        let (options, values) = (options.as_mut_ptr(), values.as_mut_ptr());
        let code = sys::cuModuleLoadDataEx(&mut module, text.as_ptr().cast(), 2, options, values);
        if status(code).is_ok() {
            sys::cuModuleUnload(module);
        }
    }
    CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy().into_owned()
}
