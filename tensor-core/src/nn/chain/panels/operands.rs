//! Where the operands of a panel are: in their tensors, or in the scratch.

use super::cut::{Cut, Part};
use crate::cpu::Footprint;
use crate::cpu::cache::{CACHE_LINE, touch};
use crate::cpu::copy::{Strided, copy_box};
use crate::cpu::isa::Supported;
use crate::cpu::stream::{MAX_LANES, Stream};
use crate::engine::job::PerOperand;
use crate::engine::plan::{Plan, Walk};
use crate::engine::raw::RawView;
use crate::nn::chain::program::{MAX_TEMPORARIES, Program};
use crate::reduce::cpu::bytes_for_columns;
use smallvec::SmallVec;

/// One for each operand of the program.
pub type Streams = SmallVec<[Stream; 32]>;

/// How a panel gets at a tensor.
#[derive(Clone, Copy, PartialEq)]
enum Access {
    InPlace,
    /// All its lines are the same, so one copy of a pass of them serves every panel.
    Spread,
    CopiedIn,
    CopiedOut,
}

/// One of the distinct tensors of a program.
#[derive(Clone, Copy)]
struct Tensor {
    access: Access,
    /// Its stride along a line, and the elements there that can differ.
    along: isize,
    rows: usize,
    /// Unless it is in place, the address is an offset in the scratch.
    stream: Stream,
}

/// What an operand of the program is.
#[derive(Clone, Copy)]
enum Source {
    /// The one with this number.
    Tensor(usize),
    /// Its address is an offset in the scratch.
    Temporary(Stream),
}

#[derive(Default)]
pub struct Operands {
    /// That of the axes across the lines. It has a walk for each tensor, and at least two axes.
    plan: Plan,
    tensors: PerOperand<Tensor>,
    sources: SmallVec<[Source; 32]>,
    /// The scratch has the spread tensors, then what each panel replaces, and then the spare room.
    ends: [usize; 3],
    is_in_memory: bool,
}

// SAFETY: the addresses are only used by `unsafe` methods, whose callers keep their panels apart.
unsafe impl Sync for Operands {}

impl Operands {
    /// Plans the tensors of a program whose lines are along `axis`. It fills `self`, which is large.
    #[inline]
    pub fn collect(&mut self, program: &Program<'_>, axis: usize) {
        let (mut views, shape) = (PerOperand::<&RawView>::new(), program.whole.shape());
        for stage in program.stages {
            for position in stage.operands.clone() {
                let view = program.operands[position];
                let stream = Stream::flat(std::ptr::null_mut(), view.dtype.size());
                if program.temporary(view).is_some() {
                    self.sources.push(Source::Temporary(stream));
                    continue;
                }
                let number = views.iter().position(|&other| other == view).unwrap_or_else(|| {
                    let is_input = position < stage.outputs_from();
                    let access = if is_input { Access::CopiedIn } else { Access::CopiedOut };
                    let along = view.layout.broadcast_stride(axis, shape.len());
                    let rows = if along == 0 { 1 } else { shape[axis] };
                    self.tensors.push(Tensor { access, along, rows, stream });
                    views.push(view);
                    views.len() - 1
                });
                self.sources.push(Source::Tensor(number));
            }
        }
        let leader = RawView { layout: *program.whole, ..*views[0] };
        self.plan.build(program.lines.shape(), views.iter().copied(), &leader);
        self.plan.pad_to(2);
        self.is_in_memory = Footprint::of(program.bytes()) == Footprint::Memory;
    }

    #[inline]
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Places every operand, and gives the bytes of the scratch.
    #[inline]
    pub fn lay_out(&mut self, program: &Program<'_>, cut: &Cut) -> usize {
        let (last, pitch, mut end) = (self.plan.shape().len() - 1, cut.pitch(), 0);
        let len = program.whole.shape()[program.axes[0] as usize];
        let reserve = |end: &mut usize, [rows, width]: [usize; 2], step: usize| {
            let ptr = std::ptr::without_provenance_mut(*end);
            *end += (rows * width * step).next_multiple_of(CACHE_LINE);
            Stream { ptr, step, row_stride: if rows == 1 { 0 } else { (width * step) as isize } }
        };
        for (tensor, walk) in self.tensors.iter_mut().zip(&self.plan.walks) {
            if cut.is_along_rows() && walk.strides[last] == 1 {
                tensor.stream.row_stride = tensor.along * walk.size as isize;
                tensor.access = Access::InPlace;
            } else if tensor.access == Access::CopiedIn && walk.strides.iter().all(|&by| by == 0) {
                let copy = reserve(&mut end, [tensor.rows, MAX_LANES], walk.size);
                (tensor.access, tensor.stream) = (Access::Spread, Stream { step: 0, ..copy });
            }
        }
        self.ends[0] = end;
        for Tensor { access, rows, stream, .. } in &mut self.tensors {
            if matches!(access, Access::CopiedIn | Access::CopiedOut) {
                *stream = reserve(&mut end, [*rows, pitch], stream.step);
            }
        }
        // Each is first met where it is written, so the results of a reduction follow each other.
        let mut temporaries = [None; MAX_TEMPORARIES];
        for (source, view) in self.sources.iter_mut().zip(program.operands) {
            if let (Source::Temporary(stream), Some(number)) = (source, program.temporary(view)) {
                let rows = if program.is_per_line(view) { 1 } else { len };
                *stream = *temporaries[number]
                    .get_or_insert_with(|| reserve(&mut end, [rows, pitch], stream.step));
            }
        }
        self.ends[1..].copy_from_slice(&[end, end + bytes_for_columns([len, pitch])]);
        self.ends[2]
    }

    /// How many tensors are copied for each element.
    #[inline]
    pub fn copied_matrices(&self) -> u32 {
        let is_copied = |access| matches!(access, Access::CopiedIn | Access::CopiedOut);
        self.tensors.iter().filter(|tensor| is_copied(tensor.access) && tensor.rows > 1).count()
            as u32
    }

    /// The room that no operand has, and its bytes.
    #[inline]
    pub fn spare(&self, scratch: *mut u8) -> (*mut u8, usize) {
        (scratch.wrapping_add(self.ends[1]), self.ends[2] - self.ends[1])
    }

    /// Spreads tensors, and gives streams for [`fetch`](Self::fetch) to complete.
    ///
    /// # Safety
    /// The program is valid, and the scratch is aligned and as large as [`lay_out`](Self::lay_out) said.
    #[inline]
    pub unsafe fn begin(&self, isa: Supported, scratch: *mut u8) -> Streams {
        for (tensor, walk) in self.with_access(Access::Spread) {
            let from = Strided { ptr: walk.ptr, strides: &[tensor.along, 0] };
            let ptr = scratch.wrapping_add(tensor.stream.ptr.addr());
            let to = Strided { ptr, strides: &[MAX_LANES as isize, 1] };
            // SAFETY: the tensor has that line, and the scratch a pass of it.
            unsafe { copy_box(isa, walk.size, &[tensor.rows, MAX_LANES], from, to) };
        }
        let streams = self.sources.iter().map(|source| match *source {
            Source::Tensor(number) => self.tensors[number].stream,
            Source::Temporary(stream) => stream,
        });
        streams.map(|own| Stream { ptr: scratch.wrapping_add(own.ptr.addr()), ..own }).collect()
    }

    /// Makes the streams those of a panel.
    ///
    /// # Safety
    /// [`begin`](Self::begin) gave them for this scratch, and the part is of the cut.
    #[inline]
    pub unsafe fn fetch(
        &self,
        isa: Supported,
        scratch: *mut u8,
        part: &Part,
        streams: &mut [Stream],
    ) {
        let origin = &part.origin[..self.plan.shape().len()];
        for (stream, source) in streams.iter_mut().zip(&self.sources) {
            if let Source::Tensor(number) = *source
                && self.tensors[number].access == Access::InPlace
            {
                stream.ptr = self.plan.walks[number].at(origin);
            }
        }
        // SAFETY: the caller's promise. Zeros are valid padding for any type.
        unsafe {
            if part.lines() < MAX_LANES {
                scratch.add(self.ends[0]).write_bytes(0, self.ends[1] - self.ends[0]);
            }
            self.copy(isa, scratch, part, Access::CopiedIn);
        }
    }

    /// Writes the results that a panel has left in the scratch.
    ///
    /// # Safety
    /// Its steps have run, and nothing else runs this part.
    #[inline]
    pub unsafe fn put_back(&self, isa: Supported, scratch: *mut u8, part: &Part) {
        // SAFETY: the caller's promise.
        unsafe { self.copy(isa, scratch, part, Access::CopiedOut) }
    }

    /// # Safety
    /// As [`fetch`](Self::fetch) or [`put_back`](Self::put_back).
    #[inline]
    unsafe fn copy(&self, isa: Supported, scratch: *mut u8, part: &Part, access: Access) {
        let (last, [depth, width]) = (self.plan.shape().len() - 1, part.shape);
        for (Tensor { along, rows, stream, .. }, walk) in self.with_access(access) {
            let own = [*along, walk.strides[last - 1], walk.strides[last]];
            let own = Strided { ptr: walk.at(&part.origin[..=last]), strides: &own };
            let copy = [stream.row_stride / walk.size as isize, width as isize, 1];
            let copy = Strided { ptr: scratch.wrapping_add(stream.ptr.addr()), strides: &copy };
            let (shape, len) = ([*rows, depth, width], rows * depth * width);
            let (from, to) = if access == Access::CopiedIn { (own, copy) } else { (copy, own) };
            // SAFETY: these are lines of the tensor, and its copy has room for those of any panel.
            unsafe {
                if self.is_in_memory && is_one_run(shape, own.strides) {
                    touch(own.ptr, len * walk.size);
                }
                copy_box(isa, walk.size, &shape, from, to);
            }
        }
    }

    #[inline]
    fn with_access(&self, access: Access) -> impl Iterator<Item = (&Tensor, &Walk)> {
        self.tensors.iter().zip(&self.plan.walks).filter(move |(tensor, _)| tensor.access == access)
    }
}

/// Whether the lines of a panel fill a range of memory, as rows or as the columns of some matrices.
#[inline]
fn is_one_run([len, depth, width]: [usize; 3], strides: &[isize]) -> bool {
    let inner = [strides[0], strides[2]];
    (inner == [1, len as isize] || inner == [width as isize, 1])
        && (depth == 1 || strides[1] == (len * width) as isize)
}
