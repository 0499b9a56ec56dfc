//! Takes one thread through its blocks of a [`Flattened`] job, a run at a time.

use super::{Access, Flattened, first_matrix};
use crate::cpu::aligned::bypassing_if_aligned;
use crate::cpu::cache::to_line;
use crate::cpu::grid::Grid;
use crate::cpu::scratch::with_scratch;
use crate::cpu::stream::{Extent, Steps, Stream};
use crate::engine::job::PerOperand;
use std::ops::Range;

/// Copying fewer elements than this takes less time than a call that leaves them out.
const FEW_ELEMENTS: usize = 96;

/// Where one thread finds an operand.
struct Operand {
    access: Access,
    matrix: Grid,
    copy: *mut u8,
    /// Whether it is the first input that reads its copy.
    fills_copy: bool,
}

impl Flattened<'_> {
    /// # Safety
    /// As [`run`](Self::run), and nothing else is running these elements.
    pub(super) unsafe fn run_blocks(&self, blocks: &mut dyn Iterator<Item = Range<usize>>) {
        let walks = &self.plan.walks;
        with_scratch(self.scratch_bytes(), |mut free| {
            let (mut operands, mut streams) = (PerOperand::<Operand>::new(), PerOperand::new());
            for (position, walk) in walks.iter().enumerate() {
                let ((grid, access), bytes) =
                    (first_matrix(self.plan, walk), self.copy_bytes(position));
                let twin = walks[..position].iter().position(|other| other == walk);
                let copy = twin.map_or(free, |twin| operands[twin].copy);
                let matrix = Grid { ptr: std::ptr::null_mut(), ..grid };
                operands.push(Operand { access, matrix, copy, fills_copy: bytes > 0 });
                streams.push(Stream::flat(walk.ptr, walk.size));
                free = free.wrapping_add(bytes);
            }
            for Range { mut start, end } in blocks {
                while start < end {
                    let number = start / self.area;
                    let first = number * self.area;
                    let last = self.area.min(end - first);
                    // SAFETY: the matrix is in the job, and these elements are in the matrix.
                    unsafe {
                        self.enter_matrix(number, &mut operands);
                        while start < first + last {
                            start += self.run_some(start - first..last, &operands, &mut streams);
                        }
                    }
                }
            }
        });
        if self.bypass_cache {
            self.program.isa.finish_streams();
        }
    }

    /// Moves the operands to a matrix, and copies the rows that it repeats, if they are new.
    ///
    /// # Safety
    /// As [`run_blocks`](Self::run_blocks), which made the operands, for a matrix of the job.
    unsafe fn enter_matrix(&self, number: usize, operands: &mut [Operand]) {
        let outer = self.plan.shape().len() - 2;
        let index = self.plan.index_of(number, outer);
        for (operand, walk) in operands.iter_mut().zip(&self.plan.walks) {
            let ptr = walk.at(&index[..outer]);
            let is_new = std::mem::replace(&mut operand.matrix.ptr, ptr) != ptr;
            if is_new && operand.fills_copy && operand.access == Access::Repeated {
                // SAFETY: the copy has room for that many rows, and the matrix has as many.
                unsafe {
                    operand.matrix.copy_to(
                        self.program.isa,
                        [self.height, self.columns],
                        self.columns,
                        operand.copy,
                    )
                };
            }
        }
    }

    /// Calls the loop once, on the first of these elements of a matrix, and says how many it took.
    ///
    /// # Safety
    /// The operands have [entered](Self::enter_matrix) the matrix, and nothing else is running these
    /// elements. The caller ends the streams.
    #[inline(always)]
    unsafe fn run_some(
        &self,
        Range { start, end }: Range<usize>,
        operands: &[Operand],
        streams: &mut [Stream],
    ) -> usize {
        let Self { program, columns, grain, longest, bypass_cache, lookahead, .. } = *self;
        let (row, column, left) = (start / columns, start % columns, end - start);
        let Grid { ptr, size, .. } = operands[program.inputs].matrix;
        let len = match to_line(ptr.wrapping_add(start * size), size) {
            _ if left < grain => left,
            0 => left.min(longest) & !(grain - 1),
            head => head,
        };
        for (stream, operand) in streams.iter_mut().zip(operands) {
            let (ptr, offset, down) = match operand.access {
                Access::Dense => (operand.matrix.ptr, start, len),
                _ => (operand.copy, column, 0),
            };
            let step = operand.matrix.size;
            let (ptr, row_stride) = (ptr.wrapping_add(offset * step), (down * step) as isize);
            *stream = Stream { ptr, step, row_stride };
            if operand.fills_copy && operand.access == Access::Copied {
                // SAFETY: the elements are in the matrix, and are no more than the longest run.
                unsafe { self.refill(operand, [row, column], len) };
            }
        }
        // SAFETY: every stream has these elements in order, and whole grains stay aligned.
        unsafe {
            if len < grain {
                program.run_flat(streams, len);
                return len;
            }
            let runs = if self.is_periodic && len == longest { left / len } else { 1 };
            let extent =
                Extent { bypass_cache, lookahead, ..Extent::new(runs, len, Steps::Adjacent) };
            let extent = bypassing_if_aligned(extent, &streams[program.inputs..], program.lanes);
            if extent.bypass_cache {
                program.run_past_cache(streams, &extent);
            } else {
                program.kernel.run_loop(program.isa, streams, &extent);
            }
            runs * len
        }
    }

    /// Copies `len` elements to their places among rows that start with `row`. Short rows are
    /// copied whole, which saves a call.
    ///
    /// # Safety
    /// The matrix has those elements, and the copy has room for their rows.
    unsafe fn refill(&self, operand: &Operand, [row, column]: [usize; 2], len: usize) {
        let (columns, rows) = (self.columns, (column + len).div_ceil(self.columns));
        let (isa, from, apart) =
            (self.program.isa, operand.matrix, usize::from(column >= FEW_ELEMENTS));
        let at = |offset: usize| operand.copy.wrapping_add(offset * from.size);
        // SAFETY: both parts are within those rows.
        unsafe {
            if apart > 0 {
                from.starting_at(row, column).copy_to(
                    isa,
                    [1, columns - column],
                    columns,
                    at(column),
                );
            }
            if rows > apart {
                let from = from.starting_at(row + apart, 0);
                from.copy_to(isa, [rows - apart, columns], columns, at(apart * columns));
            }
        }
    }
}
