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

/// The most columns that one step loads.
const MOST_COLUMNS: usize = 6;

/// The values of a step's columns in one row. The optimiser cannot tell that no store changes them, so
/// it would load them again in each pass.
#[derive(Clone, Copy)]
pub struct Columns([u64; MOST_COLUMNS]);

impl Columns {
    /// # Safety
    /// There is a stream for each load of the node, and those of its columns have this row.
    #[inline(always)]
    pub unsafe fn of<N: Node>(node: &N, streams: &[Stream], row: usize) -> Self {
        const { assert!(N::FACTS.column_loads <= MOST_COLUMNS) };
        let (next, words) = (Cell::new(streams.as_ptr()), Cell::new([0; MOST_COLUMNS]));
        let reader = Reader { next, row, words, count: Cell::new(0) };
        node.run(&reader, &Root);
        Self(reader.words.get())
    }
}

/// An evaluator that only loads columns. It is made by [`Columns::of`].
struct Reader {
    next: Cell<*const Stream>,
    row: usize,
    words: Cell<[u64; MOST_COLUMNS]>,
    count: Cell<usize>,
}

compute_nothing!([] Reader);

impl<'n> Evaluator<'n> for Reader {
    #[inline(always)]
    fn load<T: Type>(&self, _: &'n RawView, _: &'n dyn Any) {
        self.next.set(self.next.get().wrapping_add(1));
    }

    #[inline(always)]
    fn load_column<T: Type>(&self, view: &'n RawView, device: &'n dyn Any) {
        // SAFETY: the next stream is this column's, and has the row (`Columns::of`).
        let word = unsafe { Scalar.load::<T>((*self.next.get()).at(self.row, 0).cast()) };
        self.words.as_array_of_cells()[self.count.replace(self.count.get() + 1)].set(word);
        self.load::<T>(view, device);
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
    columns: Columns,
    count: Cell<usize>,
}

impl<S: Simd> Along<S> {
    /// # Safety
    /// As [`Pass::new`], for a node `N` that has these columns in this row.
    #[inline(always)]
    pub unsafe fn new<N: Node>(
        isa: S,
        streams: &[Stream],
        columns: Columns,
        [row, column]: [usize; 2],
        bypass_cache: bool,
    ) -> Self {
        let extent = Extent { bypass_cache, ..Extent::new(1, usize::MAX, Steps::Adjacent) };
        // SAFETY: the caller's promise.
        let pass = unsafe { Pass::new(isa, streams, N::FACTS.loads, row, column, extent) };
        Self { pass, columns, count: Cell::new(0) }
    }
}

compute_by_pass!(Along);

impl<'n, S: Simd> Evaluator<'n> for Along<S> {
    #[inline(always)]
    fn load<T: Type>(&self, view: &'n RawView, device: &'n dyn Any) -> S::Reg {
        self.pass.load::<T>(view, device)
    }

    #[inline(always)]
    fn load_column<T: Type>(&self, _: &'n RawView, _: &'n dyn Any) -> S::Reg {
        self.pass.next_input();
        self.pass.scalar::<T>(self.columns.0[self.count.replace(self.count.get() + 1)])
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
