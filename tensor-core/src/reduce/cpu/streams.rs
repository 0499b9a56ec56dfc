//! The streams of inputs that are rows, for the routes that need no plan.

use crate::cpu::cache::CACHE_LINE;
use crate::cpu::grid::Grid;
use crate::cpu::isa::Supported;
use crate::cpu::scratch::with_inner_scratch;
use crate::cpu::stream::Stream;
use crate::device::reduce::ReduceJob;
use crate::engine::layout::Layout;
use crate::engine::raw::RawView;
use smallvec::SmallVec;
use std::ops::Range;

/// Larger jobs that are not dense repay the plan of tiles.
const MOST_IN_MATRICES: usize = 64 << 10;

pub(super) type Streams = SmallVec<[Stream; 32]>;

/// The inputs of a job, as matrices of so many columns.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    inputs: &'a [&'a RawView],
    columns: usize,
    /// Unless all are dense: the layout of one that is, and the lanes over which to spread a column.
    broadcast: Option<(&'a Layout, usize)>,
}

impl<'a> Rows<'a> {
    /// None unless all the inputs are dense.
    #[inline(always)]
    pub fn dense(job: &ReduceJob<'a>, columns: usize) -> Option<Self> {
        let rows = Self { inputs: job.inputs, columns, broadcast: None };
        are_dense(job.inputs, job.len()).then_some(rows)
    }

    /// None unless the job is small, its last axis is these columns, and those fill a pass of so many
    /// `lanes`. One input must be dense, which gives tiles the same order, and each row of the others must be
    /// adjacent elements or one value.
    #[inline(never)]
    pub fn broadcast(job: &ReduceJob<'a>, columns: usize, lanes: usize) -> Option<Self> {
        let (inputs, len) = (job.inputs, job.len());
        if columns < lanes || len > MOST_IN_MATRICES || job.shape.last() != Some(&columns) {
            return None;
        }
        let whole = &inputs.iter().find(|view| are_dense(&[view], len))?.layout;
        let suits = |view: &&RawView| matches!(view.layout.as_rows_of(whole), Some([_, 0 | 1]));
        inputs.iter().all(suits).then_some(Self {
            inputs,
            columns,
            broadcast: Some((whole, lanes)),
        })
    }

    /// Lends `work` the streams of some rows.
    ///
    /// # Safety
    /// The job is valid, and has those rows.
    #[inline(always)]
    pub unsafe fn with_streams(
        &self,
        isa: Supported,
        rows: Range<usize>,
        work: impl Fn(&mut [Stream]),
    ) {
        if let Some(broadcast) = self.broadcast {
            // SAFETY: passed on from the caller.
            return unsafe { self.with_spread(isa, broadcast, rows, &{ work }) };
        }
        let mut streams = Streams::new();
        push_streams(&mut streams, self.inputs, rows.start, self.columns);
        work(&mut streams);
    }

    /// # Safety
    /// As [`with_streams`](Self::with_streams).
    #[inline(never)]
    unsafe fn with_spread(
        &self,
        isa: Supported,
        (whole, lanes): (&Layout, usize),
        rows: Range<usize>,
        work: &dyn Fn(&mut [Stream]),
    ) {
        let grids = self.inputs.iter().map(|view| {
            let [down, across] = view.layout.as_rows_of(whole).expect("it is a matrix");
            Grid { ptr: view.ptr, size: view.dtype.size(), down, across }.starting_at(rows.start, 0)
        });
        let room = |grid: Grid| match grid.across {
            0 => (grid.distinct(rows.len()) * lanes * grid.size).next_multiple_of(CACHE_LINE),
            _ => 0,
        };
        with_inner_scratch(grids.clone().map(room).sum(), |mut free| {
            let mut streams = Streams::new();
            for grid in grids {
                streams.push(match grid.across {
                    // SAFETY: the caller's promise, and the scratch has this room for each.
                    0 => unsafe { grid.staged(isa, [rows.len(), self.columns], lanes, free) },
                    _ => grid.in_place(),
                });
                free = free.wrapping_add(room(grid));
            }
            work(&mut streams);
        });
    }
}

#[inline(always)]
pub(super) fn are_dense(inputs: &[&RawView], len: usize) -> bool {
    let mut are_dense = true;
    for view in inputs {
        are_dense &= view.layout.is_row_major() && view.layout.len() == len;
    }
    are_dense
}

/// Pushes the stream of each dense input, as rows of `columns` elements from number `first` on.
#[inline(always)]
pub(super) fn push_streams(
    streams: &mut Streams,
    inputs: &[&RawView],
    first: usize,
    columns: usize,
) {
    for view in inputs {
        let (step, ptr) = (view.dtype.size(), view.address((first * columns) as isize));
        streams.push(Stream { ptr, step, row_stride: (columns * step) as isize });
    }
}

/// Lends `work` a copy of each stream's `len` elements, with `padding` zeros after them. Each row is
/// then the padding of the one before.
///
/// # Safety
/// Each stream has that many adjacent elements.
#[inline(never)]
pub(super) unsafe fn with_padding(
    streams: &mut [Stream],
    len: usize,
    padding: usize,
    work: &dyn Fn(&[Stream]),
) {
    let room = |stream: &Stream| ((len + padding) * stream.step).next_multiple_of(CACHE_LINE);
    with_inner_scratch(streams.iter().map(room).sum(), |mut free| {
        for stream in &mut *streams {
            // SAFETY: the scratch has this room for each, and zeros are elements of every type.
            unsafe {
                free.add(len * stream.step).write_bytes(0, padding * stream.step);
                stream.ptr.copy_to_nonoverlapping(free, len * stream.step);
            }
            (stream.ptr, free) = (free, free.wrapping_add(room(stream)));
        }
        work(streams);
    });
}
