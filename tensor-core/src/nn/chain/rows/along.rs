//! The evaluator of a step that goes along a row.

use crate::Node;
use crate::cpu::pass::{Pass, compute_by_pass};
use crate::cpu::stream::{Extent, Steps, Stream};
use crate::engine::node::{Evaluator, compute_nothing};
use crate::engine::raw::RawView;
use crate::engine::scope::Root;
use std::any::Any;
use std::cell::Cell;
use tensor_ir::Type;
use tensor_ir::lanes::{Scalar, Simd};

/// The most columns that one step loads, and the most other inputs.
const MOST_COLUMNS: usize = 6;
const MOST_MATRICES: usize = 4;

/// A step's operands in one row. The optimiser would otherwise load them again in each pass: it cannot
/// tell that no store changes a column, nor that a store past the cache returns.
#[derive(Clone, Copy)]
pub struct Row {
    columns: [u64; MOST_COLUMNS],
    starts: [*const u8; MOST_MATRICES],
    output: Stream,
}

impl Row {
    /// # Safety
    /// There is a stream for each load of the node and then another, and the columns have this row.
    #[inline(always)]
    pub unsafe fn of<N: Node>(node: &N, streams: &[Stream], row: usize) -> Self {
        const { assert!(N::FACTS.column_loads <= MOST_COLUMNS && N::FACTS.stores <= 1) };
        const { assert!(N::FACTS.loads - N::FACTS.column_loads <= MOST_MATRICES) };
        let (columns, starts) =
            (Cell::new([0; MOST_COLUMNS]), Cell::new([std::ptr::null(); MOST_MATRICES]));
        let reader = Reader { streams, row, columns, starts, loads: Loads::default() };
        node.run(&reader, &Root);
        // SAFETY: the caller's promise.
        let output = unsafe { streams.get_unchecked(N::FACTS.loads) };
        let output = Stream::flat(output.at(row, 0), output.step);
        Self { columns: reader.columns.get(), starts: reader.starts.get(), output }
    }

    /// Where the row of the stream after the loads begins.
    #[inline(always)]
    pub fn output(&self) -> *mut u8 {
        self.output.ptr
    }
}

/// How many loads of each kind a node has made.
#[derive(Default)]
struct Loads {
    columns: Cell<usize>,
    matrices: Cell<usize>,
}

#[inline(always)]
fn next(count: &Cell<usize>) -> usize {
    count.replace(count.get() + 1)
}

/// An evaluator that only fills a [`Row`].
struct Reader<'s> {
    streams: &'s [Stream],
    row: usize,
    columns: Cell<[u64; MOST_COLUMNS]>,
    starts: Cell<[*const u8; MOST_MATRICES]>,
    loads: Loads,
}

impl Reader<'_> {
    /// The row of the next load.
    #[inline(always)]
    fn start(&self) -> *const u8 {
        let position = self.loads.columns.get() + self.loads.matrices.get();
        // SAFETY: each load has a stream (`Row::of`).
        unsafe { self.streams.get_unchecked(position) }.at(self.row, 0)
    }
}

compute_nothing!([] Reader<'_>);

impl<'n> Evaluator<'n> for Reader<'_> {
    #[inline(always)]
    fn load<T: Type>(&self, _: &'n RawView, _: &'n dyn Any) {
        let start = self.start();
        self.starts.as_array_of_cells()[next(&self.loads.matrices)].set(start);
    }

    #[inline(always)]
    fn load_column<T: Type>(&self, _: &'n RawView, _: &'n dyn Any) {
        // SAFETY: a column has the row (`Row::of`).
        let word = unsafe { Scalar.load::<T>(self.start().cast()) };
        self.columns.as_array_of_cells()[next(&self.loads.columns)].set(word);
    }

    #[inline(always)]
    fn scalar<T: Type>(&self, _: u64) {}
    #[inline(always)]
    fn old<T: Type>(&self, _: usize) {}
    #[inline(always)]
    fn store<T: Type>(&self, _: usize, (): ()) {}
    #[inline(always)]
    fn host<A: Type, B: Type, F>(&self, _: &'n F, (): ()) {}
}

/// Evaluates adjacent elements of a row.
pub struct Along<S> {
    pub pass: Pass<S>,
    row: *const Row,
    column: usize,
    loads: Loads,
}

impl<S: Simd> Along<S> {
    /// # Safety
    /// It is used for one run of the row's node. The row outlives it, and is valid for these lanes as
    /// [`Pass::new`] requires.
    #[inline(always)]
    pub unsafe fn new(isa: S, row: &Row, column: usize, bypass_cache: bool) -> Self {
        let extent = Extent { bypass_cache, ..Extent::new(1, usize::MAX, Steps::Adjacent) };
        // SAFETY: the caller's promise, and only the stores are left to the pass.
        let pass =
            unsafe { Pass::new(isa, std::slice::from_ref(&row.output), 0, 0, column, extent) };
        Self { pass, row, column, loads: Loads::default() }
    }
}

compute_by_pass!(Along);

impl<'n, S: Simd> Evaluator<'n> for Along<S> {
    #[inline(always)]
    fn load<T: Type>(&self, _: &'n RawView, _: &'n dyn Any) -> S::Reg {
        // SAFETY: the row is this node's, and has these lanes (`Along::new`).
        unsafe {
            let start = (*self.row).starts[next(&self.loads.matrices)];
            self.pass.get::<T>(start.cast::<T>().wrapping_add(self.column))
        }
    }

    #[inline(always)]
    fn load_column<T: Type>(&self, _: &'n RawView, _: &'n dyn Any) -> S::Reg {
        // SAFETY: as above.
        self.pass.scalar::<T>(unsafe { (*self.row).columns[next(&self.loads.columns)] })
    }

    #[inline(always)]
    fn scalar<T: Type>(&self, word: u64) -> S::Reg {
        self.pass.scalar::<T>(word)
    }

    fn old<T: Type>(&self, _: usize) -> S::Reg {
        unreachable!("no step reads its output")
    }

    #[inline(always)]
    fn store<T: Type>(&self, output: usize, value: S::Reg) {
        self.pass.store::<T>(output, value);
    }

    #[inline(always)]
    fn store_half<From: Type, T: Type>(&self, output: usize, value: S::Reg) -> S::Reg {
        self.pass.store_half::<From, T>(output, value)
    }

    fn host<A: Type, B: Type, F>(&self, _: &'n F, _: S::Reg) -> S::Reg {
        unreachable!("no step has a closure")
    }
}
