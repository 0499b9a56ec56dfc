//! Compiles kernels once for each GPU, and launches them.
//!
//! A family of operations needs little else:
//!
//! ```text
//! let ty = gpu.index_type(len);
//! let entry = gpu.kernel("reverse", (dtype, ty), |k| {
//!     let (from, to, len) = (k.input("from", dtype), k.output("to", dtype), k.param("len", ty));
//!     k.grid_stride(len, |i| to.at(i).store_bits(from.at(len - 1 - i).load_bits()));
//! })?;
//! let mut arguments = Arguments::new();
//! arguments.pointer(from.ptr).pointer(to.ptr).index(ty, len);
//! // SAFETY: both hold `len` elements, and `to` is ours to write.
//! unsafe { entry.launch_over(len, &arguments) }
//! ```
//!
//! The builder is [`tensor_ir::ptx`]. Temporaries come from [`Cuda::buffer`], a kernel reports bad
//! input through a [`Flag`](crate::flag::Flag), and a [`Capture`](tensor_core::engine::capture::Capture) gives the
//! formula and the operands of an expression to fuse.
#![allow(unsafe_code)]

use crate::Cuda;
use crate::driver::{Failure, Function};
use crate::memo::Memo;
use std::hash::Hash;
use std::panic::Location;
use std::sync::Arc;
use tensor_core::engine::plan::{Plan, Walk};
use tensor_core::engine::raw::RawView;
use tensor_core::{Error, Result};
use tensor_ir::ptx::elementwise::{Interface, THREADS};
use tensor_ir::ptx::{Arguments, Kernel, MAX_PARAMETER_BYTES, Ty, WARP};

/// What has been compiled for one GPU.
#[derive(Default)]
pub struct Cache {
    kernels: Memo<Compiled>,
    /// Those of the modules that the macro made.
    pub interfaces: Memo<Interface>,
}

struct Compiled {
    function: Function,
    /// The bytes in each parameter.
    sizes: Vec<u8>,
}

/// A kernel that is ready to launch.
pub struct Entry<'g> {
    gpu: &'g Cuda,
    compiled: Arc<Compiled>,
}

impl Cuda {
    /// The kernel that `build` writes, compiled at the first call from this line with this `name`
    /// and `key`. The key must hold everything that the instructions depend on, and nothing else.
    #[track_caller]
    pub(crate) fn kernel(
        &self,
        name: &str,
        key: impl Hash,
        build: impl FnOnce(&Kernel),
    ) -> Result<Entry<'_>> {
        self.module(name, key, || {
            let kernel = empty_kernel(name);
            build(&kernel);
            kernel.finish()
        })
    }

    /// As [`kernel`](Self::kernel), for the text of a module whose only entry is `name`.
    #[track_caller]
    pub(crate) fn module(
        &self,
        name: &str,
        key: impl Hash,
        text: impl FnOnce() -> String,
    ) -> Result<Entry<'_>> {
        let key = (std::ptr::from_ref(Location::caller()), name, key);
        let compiled = self.shared.cache.kernels.get(key, || self.compile(name, &text()))?;
        Ok(Entry { gpu: self, compiled })
    }

    #[cold]
    fn compile(&self, name: &str, text: &str) -> Result<Compiled> {
        let sizes = parameter_sizes(text);
        let end =
            |start: usize, &size: &u8| start.next_multiple_of(size.into()) + usize::from(size);
        if sizes.iter().fold(0, end) > MAX_PARAMETER_BYTES {
            return Err(too_many_operands());
        }
        let mut loaded = self.shared.connection.load(text, name);
        if let Err((Failure::OUT_OF_MEMORY, _)) = loaded {
            self.release_cached_memory()?;
            loaded = self.shared.connection.load(text, name);
        }
        let function = loaded.map_err(|(failure, log)| {
            let error = failure.during(format_args!("compile the kernel `{name}` for {self}"));
            match log.trim() {
                "" => error,
                log => Error::device(format!(
                    "{error}. Update the driver, or report this with the compiler's log:\n{log}"
                )),
            }
        })?;
        if let Some(observer) = &self.shared.settings.on_load {
            observer(text);
        }
        Ok(Compiled { function, sizes })
    }

    /// The type for indices and offsets up to `extent`: `U32` below 2^31, else `U64`.
    pub(crate) fn index_type(&self, extent: usize) -> Ty {
        Ty::index(extent >= self.shared.settings.wide_from)
    }

    /// The type for the indices of `plan`, and the offsets of all its operands.
    pub(crate) fn index_type_of(&self, plan: &Plan) -> Ty {
        let spans = plan.walks.iter().map(|walk| span(plan.shape(), &walk.strides));
        self.index_type(spans.fold(plan.shape().iter().product(), usize::max))
    }

    /// As many of `wanted` blocks as a grid may have. A kernel loops over the rest, and with 256
    /// threads of up to four elements each, its 32-bit counter then cannot overflow.
    pub(crate) fn blocks(&self, wanted: usize) -> u32 {
        wanted.min(self.shared.settings.max_blocks as usize) as u32
    }

    /// How many multiprocessors there are to keep busy.
    pub(crate) fn multiprocessors(&self) -> usize {
        self.shared.connection.multiprocessors
    }
}

impl Entry<'_> {
    /// Queues `blocks` of `threads` each. An empty grid does nothing.
    ///
    /// # Safety
    /// With these arguments the kernel touches only live memory of this GPU, writes only what the
    /// caller may write, and leaves valid elements there.
    ///
    /// # Panics
    /// If the arguments do not have the number and sizes of the parameters.
    pub unsafe fn launch(&self, blocks: u32, threads: u32, arguments: &Arguments) -> Result<()> {
        let Compiled { function, sizes } = &*self.compiled;
        assert_eq!(arguments.sizes(), sizes, "the sizes of the arguments and of the parameters");
        if blocks == 0 {
            return Ok(());
        }
        // SAFETY: this GPU loaded the function, the arguments fit, and the caller vouches for them.
        unsafe { self.gpu.shared.connection.launch(function, blocks, threads, arguments.words()) }
            .map_err(self.gpu.failed("launch a kernel on"))
    }

    /// Queues a [`grid_stride`](Kernel::grid_stride) loop over `len` indices, in blocks of whole
    /// warps.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_over(&self, len: usize, arguments: &Arguments) -> Result<()> {
        let blocks = self.gpu.blocks(len.div_ceil(THREADS as usize));
        // SAFETY: the caller's promise.
        unsafe { self.launch(blocks, THREADS, arguments) }
    }

    /// As [`launch_over`](Self::launch_over), for indices that may each be much work: a few of them
    /// get smaller blocks, to reach every multiprocessor. No result may depend on the grid.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_spread(&self, len: usize, arguments: &Arguments) -> Result<()> {
        // Several blocks each, so that one more or less matters little.
        let share = len.div_ceil(4 * self.gpu.multiprocessors());
        let threads = share.next_multiple_of(WARP as usize).clamp(WARP as usize, THREADS as usize);
        // SAFETY: the caller's promise.
        unsafe { self.launch(self.gpu.blocks(len.div_ceil(threads)), threads as u32, arguments) }
    }
}

/// The larger of a view's size and the distance, in elements, between its furthest two.
pub fn extent(view: &RawView) -> usize {
    view.layout.len().max(span(view.shape(), view.layout.strides()))
}

/// The distance, in elements, between the furthest two of a layout.
pub fn span(shape: &[usize], strides: &[isize]) -> usize {
    let reach = |(len, stride): (&usize, &isize)| len.saturating_sub(1) * stride.unsigned_abs();
    shape.iter().zip(strides).map(reach).sum()
}

/// Whether each row of a walk is dense, and starts at the boundary of a vector.
pub fn is_aligned(walk: &Walk, last: usize, lanes: usize) -> bool {
    walk.strides[last] == 1
        && walk.ptr.addr().is_multiple_of(lanes * walk.size)
        && walk.strides[..last].iter().all(|stride| stride.unsigned_abs().is_multiple_of(lanes))
}

#[cold]
pub fn too_many_operands() -> Error {
    Error::device(format!(
        "the expression has too many operands for the {MAX_PARAMETER_BYTES} bytes of a kernel's \
         parameters: evaluate a part of it first"
    ))
}

fn parameter_sizes(module: &str) -> Vec<u8> {
    let declared = module.lines().filter_map(|line| line.trim_start().strip_prefix(".param ."));
    declared.map(|rest| if rest.get(1..3) == Some("64") { 8 } else { 4 }).collect()
}

/// Has this crate compile the operations that come with a [`Kernel`], instead of each of its users.
#[inline(never)]
fn empty_kernel(name: &str) -> Kernel {
    Kernel::new(name)
}
