//! The handle to a GPU, and the state that all its clones share.

use crate::allocator::Pool;
use crate::driver::{self, Connection, Failure};
use crate::launch::Cache;
use crate::settings::Settings;
use std::ffi::c_void;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use tensor_core::{Error, Result};

/// An NVIDIA GPU: a [`Device`](tensor_core::Device) for tensors to live on.
///
/// Work is queued and runs in order; reading a result on the host waits for it. A kernel that
/// fails is reported by a later call, at the latest by [`synchronize`](Self::synchronize).
///
/// Clones are cheap, and all handles to one GPU share its stream, compiled kernels and cached
/// memory. Tensors keep their GPU open, so handles and tensors may be used on any thread and
/// dropped in any order.
#[derive(Clone)]
pub struct Cuda {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub ordinal: usize,
    pub pool: Pool,
    pub cache: Cache,
    pub products: crate::products::State,
    pub connection: Connection,
    pub settings: Settings,
}

/// What a GPU's memory holds, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// Held by this program's tensors.
    pub in_use: usize,
    /// Freed by them, and kept for the next ones.
    pub cached: usize,
    /// Held by no program.
    pub free: usize,
    /// All that the GPU has.
    pub total: usize,
}

impl Cuda {
    /// Opens the GPU with this number, counted from 0 among those that `CUDA_VISIBLE_DEVICES`
    /// leaves. With no driver, or no such GPU, it gives an error that says so.
    ///
    /// ```
    /// match tensor_cuda::Cuda::new(0) {
    ///     Ok(gpu) => println!("running on {}", gpu.name()),
    ///     Err(reason) => println!("running on the CPU: {reason}"),
    /// }
    /// ```
    pub fn new(ordinal: usize) -> Result<Self> {
        static OPEN: Mutex<Vec<(usize, Weak<Shared>)>> = Mutex::new(Vec::new());

        let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
        let known = open.iter().find(|(number, _)| *number == ordinal);
        if let Some(shared) = known.and_then(|(_, shared)| shared.upgrade()) {
            return Ok(Self { shared });
        }
        let gpu = Self::open(ordinal, Settings::default())?;
        open.retain(|(number, _)| *number != ordinal);
        open.push((ordinal, Arc::downgrade(&gpu.shared)));
        Ok(gpu)
    }

    /// A handle that shares nothing with the others.
    pub(crate) fn open(ordinal: usize, settings: Settings) -> Result<Self> {
        let refused = |failure: Failure| failure.during(format_args!("open GPU {ordinal}"));
        let count = driver::device_count().map_err(refused)?;
        if ordinal >= count {
            return Err(Error::device(format!(
                "cannot open GPU {ordinal}: the driver sees {count}, numbered from 0. Choose one of \
                 those, or check CUDA_VISIBLE_DEVICES"
            )));
        }
        let connection = Connection::open(ordinal).map_err(refused)?;
        let (pool, cache, products) = Default::default();
        Ok(Self {
            shared: Arc::new(Shared { ordinal, pool, cache, products, connection, settings }),
        })
    }

    /// How many GPUs there are: 0 where there is no driver. A driver that is broken is an error.
    #[doc(alias = "device_count")]
    pub fn count() -> Result<usize> {
        match driver::device_count() {
            Err(Failure::NO_DEVICE) => Ok(0),
            outcome => outcome.map_err(|failure| failure.during("count the GPUs")),
        }
    }

    /// The number that it was opened by.
    pub fn ordinal(&self) -> usize {
        self.shared.ordinal
    }

    /// Its model, such as `NVIDIA H100 PCIe`.
    pub fn name(&self) -> &str {
        &self.shared.connection.name
    }

    /// Waits for all the work queued so far, and reports a failure of any of it.
    pub fn synchronize(&self) -> Result<()> {
        self.shared.connection.synchronize().map_err(self.failed("wait for"))
    }

    /// What its memory holds.
    pub fn memory_use(&self) -> Result<MemoryUse> {
        let (free, total) = self.shared.connection.memory().map_err(self.failed("measure"))?;
        let (in_use, cached) = self.shared.pool.totals();
        Ok(MemoryUse { in_use, cached, free, total })
    }

    /// Waits for the queued work, then returns the memory of dropped tensors to the driver, for
    /// other libraries and programs. This happens by itself when an allocation would fail.
    #[doc(alias = "empty_cache")]
    pub fn release_cached_memory(&self) -> Result<()> {
        self.shared.pool.release(&self.shared.connection).map_err(self.failed("free memory on"))
    }

    /// The `CUstream` (or `cudaStream_t`) that all work is queued on. It lives as long as `self`.
    ///
    /// Your own kernels can use it with the addresses from `as_ptr` and `as_mut_ptr`. Work on any
    /// other stream must be finished before its tensors are used here again, or dropped.
    pub fn stream(&self) -> *mut c_void {
        self.shared.connection.stream()
    }

    /// Makes the GPU's primary context current on this thread, for your own calls of the driver.
    /// Any use of a tensor on a GPU may do the same.
    pub fn make_current(&self) -> Result<()> {
        self.shared.connection.make_current().map_err(self.failed("use"))
    }

    /// Makes the error "cannot `action` GPU 0".
    pub(crate) fn failed(&self, action: &str) -> impl Fn(Failure) -> Error {
        move |failure| failure.during(format_args!("{action} {self}"))
    }
}

/// Whether their tensors can meet in one expression.
impl PartialEq for Cuda {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.shared, &other.shared)
    }
}

impl Eq for Cuda {}

impl fmt::Debug for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Cuda({})", self.ordinal())
    }
}

/// Its number and its model.
impl fmt::Display for Cuda {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GPU {} ({})", self.ordinal(), self.name())
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        _ = self.pool.release(&self.connection);
        // It must go before the stream, and with the context current.
        _ = self.connection.make_current();
        self.products.cublas.take();
    }
}
