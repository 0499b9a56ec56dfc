//! The entries for operands with any strides.

use super::frame::Frame;
use super::{THREADS, Width};
use crate::ptx::{Arguments, Kernel, Pointer, Shape, Strides, Ty, Value};
use crate::{DType, Formula};

/// The side of a tile.
pub const TILE: usize = 32;

/// The rows of a tile that a block covers at once, and so the elements for each thread.
const TILE_ROWS: usize = THREADS as usize / TILE;
const TILE_SHARE: usize = TILE / TILE_ROWS;

/// How threads are laid over the elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pattern {
    /// A vector of the last axis for each thread. That axis holds whole vectors; along it each
    /// tensor is dense and aligned for them, or is an input that is broadcast.
    Rows,
    /// A tile of the last two axes for each block. A tensor that is denser along the first of them
    /// is accessed along it, and turned in shared memory. The first output sets the order of the
    /// axes, and is never turned.
    Tiles,
    /// Consecutive threads take consecutive elements. It needs nothing of the strides.
    Elements,
}

/// An entry for strided operands. Its parameters are the inputs and outputs, as for the contiguous
/// entry, and then those of [`geometry`](Self::geometry).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Strided {
    /// How threads are laid over the elements.
    pub pattern: Pattern,
    /// The number of axes: at least 1, and 2 for tiles.
    pub rank: usize,
    /// Whether indices and offsets have 64 bits. If not, they must be below 2^31.
    pub wide: bool,
}

impl Pattern {
    /// Whether it is worth having, and fits in registers.
    pub fn suits(self, width: Width) -> bool {
        match self {
            Self::Rows => width.vector > 1,
            Self::Tiles => width.most >= TILE_SHARE,
            Self::Elements => true,
        }
    }
}

impl Strided {
    /// The name of the entry.
    pub fn name(self) -> &'static str {
        match (self.pattern, self.wide) {
            (Pattern::Rows, false) => "rows",
            (Pattern::Rows, true) => "rows_wide",
            (Pattern::Tiles, false) => "tiles",
            (Pattern::Tiles, true) => "tiles_wide",
            (Pattern::Elements, false) => "elements",
            (Pattern::Elements, true) => "elements_wide",
        }
    }

    /// Appends the arguments that describe `shape` and the strides of each tensor: the inputs that
    /// have an address, even a null one, then the outputs. Gives the blocks that cover the shape.
    pub fn geometry<'a>(
        self,
        arguments: &mut Arguments,
        width: Width,
        shape: &[usize],
        strides: impl Iterator<Item = &'a [isize]>,
    ) -> usize {
        let (ty, last) = (self.index(), self.rank - 1);
        let mut units = smallvec::SmallVec::<[usize; 8]>::from_slice(shape);
        let per_block = match self.pattern {
            Pattern::Rows => {
                units[last] /= width.vector;
                THREADS as usize
            }
            Pattern::Tiles => {
                units[last - 1..].iter_mut().for_each(|len| *len = len.div_ceil(TILE));
                1
            }
            Pattern::Elements => THREADS as usize * self.unrolling(width),
        };
        let count: usize = units.iter().product();
        arguments.index(ty, count).shape(ty, &units);
        for strides in strides {
            arguments.strides(ty, strides);
        }
        if self.pattern == Pattern::Tiles {
            arguments.index(ty, shape[last - 1]).index(ty, shape[last]);
        }
        count.div_ceil(per_block)
    }

    /// An upper bound on the bytes of [`geometry`](Self::geometry).
    pub(super) fn geometry_bytes(self, tensors: usize) -> usize {
        (3 + self.rank * (3 + tensors)) * self.index().bits() as usize / 8
    }

    /// Builds the entry.
    pub fn build(self, k: &Kernel, formula: &Formula) {
        let (frame, ty) = (Frame::declare(k, formula), self.index());
        let (count, shape) = (k.param("count", ty), k.shape(ty, self.rank));
        let strides = frame.tensors.iter().map(|_| k.strides(ty, self.rank)).collect();
        let entry = Entry { k, frame, count, shape, strides, last: self.rank - 1 };
        match self.pattern {
            Pattern::Rows => entry.rows(Width::of(formula).vector),
            Pattern::Tiles => entry.tiles(),
            Pattern::Elements => entry.elements(self.unrolling(Width::of(formula))),
        }
    }

    fn index(self) -> Ty {
        Ty::index(self.wide)
    }

    /// One small load for each thread would leave memory idle.
    fn unrolling(self, width: Width) -> usize {
        if self.wide { 1 } else { width.most.min(2) }
    }
}

struct Entry<'k> {
    k: &'k Kernel,
    frame: Frame<'k>,
    /// The number of vectors, tiles or elements, and their arrangement.
    count: Value<'k>,
    shape: Shape<'k>,
    strides: Vec<Strides<'k>>,
    last: usize,
}

impl<'k> Entry<'k> {
    fn rows(&self, lanes: usize) {
        self.k.grid_stride(self.count, |index| {
            let mut at = self.shape.coordinates(index);
            at[self.last] = at[self.last] * lanes;
            let load = |tensor: usize, pointer: Pointer<'k>| {
                let pointer = pointer.at(self.strides[tensor].offset(&at));
                if tensor >= self.frame.first_output() {
                    return pointer.load_vector(lanes);
                }
                let is_dense = self.strides[tensor].along[self.last].ne(0);
                let mut elements = pointer.when(is_dense).load_vector(lanes);
                elements.push(pointer.when(!is_dense).load());
                elements
            };
            let spread = |tensor: usize, mut elements: Vec<Value<'k>>| {
                if let Some(single) = elements.split_off(lanes).pop() {
                    let is_dense = self.strides[tensor].along[self.last].ne(0);
                    elements.iter_mut().for_each(|own| *own = is_dense.select(*own, single));
                }
                elements
            };
            self.frame.run(lanes, load, spread, |tensor, pointer, elements| {
                pointer.at(self.strides[tensor].offset(&at)).store_vector(elements);
            });
        });
    }

    fn elements(&self, unrolling: usize) {
        let (k, ty) = (self.k, self.count.ty());
        let threads = k.threads().to(ty);
        let first = (k.block().to(ty) * unrolling).mul_add(threads, k.thread().to(ty));
        k.for_(first, self.count, k.global_threads(ty) * unrolling, |first| {
            let place = |turn: usize| {
                let index = first + threads * turn;
                let exists =
                    if turn == 0 { k.constant(Ty::Bool, true) } else { index.lt(self.count) };
                (self.shape.coordinates(index), exists)
            };
            let places: Vec<_> = (0..unrolling).map(place).collect();
            let element = |tensor: usize, pointer: Pointer<'k>, turn: usize| {
                let (at, exists) = &places[turn];
                pointer.at(self.strides[tensor].offset(at)).when(*exists)
            };
            self.scatter(unrolling, element, |_, elements| elements);
        });
    }

    fn tiles(&self) {
        let (k, ty, last) = (self.k, self.count.ty(), self.last);
        let (rows, columns) = (k.param("rows", ty), k.param("columns", ty));
        let (fast, slow) = (k.thread() & (TILE - 1), k.thread() >> TILE.ilog2());
        let is_turned = |tensor: usize| {
            let along = &self.strides[tensor].along;
            let is_denser = along[last - 1].ne(0) & along[last - 1].abs().lt(along[last].abs());
            is_denser & (tensor != self.frame.first_output())
        };

        // The spare column puts the elements of each column in different banks.
        let widest = self.frame.tensors.iter().map(|&(_, size)| size).max();
        let word = if widest == Some(8) { DType::I64 } else { DType::I32 };
        let buffer = k.shared(word, TILE * (TILE + 1));
        let turn = |tensor: usize, elements: Vec<Value<'k>>| {
            let (ty, is_wide) = (elements[0].ty(), elements[0].ty().bits() == 64);
            let buffer = buffer.cast(if is_wide { DType::I64 } else { DType::I32 });
            let turned: Vec<_> = elements.iter().map(|&element| k.var(element)).collect();
            k.if_(is_turned(tensor), || {
                for (share, &element) in elements.iter().enumerate() {
                    let slot = buffer.at(slow.mul_add(TILE + 1, fast));
                    let bits = if ty == Ty::Bool { element.to(Ty::U32) } else { element };
                    slot.at(share * TILE_ROWS * (TILE + 1)).store_bits(bits);
                }
                k.barrier();
                for (share, element) in turned.iter().enumerate() {
                    let bits =
                        buffer.at(fast.mul_add(TILE + 1, slow)).at(share * TILE_ROWS).load_bits();
                    element.set(if ty == Ty::Bool { bits.to(ty) } else { bits.reinterpret(ty) });
                }
                k.barrier();
            });
            turned.iter().map(|element| element.get()).collect()
        };

        k.for_(k.block().to(ty), self.count, k.blocks().to(ty), |tile| {
            let mut corner = self.shape.coordinates(tile);
            corner[last - 1..].iter_mut().for_each(|at| *at = *at * TILE);
            let room =
                [rows - corner[last - 1], columns - corner[last]].map(|room| room.to(ty.signed()));
            let element = |tensor: usize, pointer: Pointer<'k>, share: usize| {
                let (strides, is_turned) = (&self.strides[tensor], is_turned(tensor));
                let order =
                    |[a, b]: [Value<'k>; 2]| (is_turned.select(b, a), is_turned.select(a, b));
                let (slow_room, fast_room) = order(room);
                let (slow_step, fast_step) = order([strides.along[last - 1], strides.along[last]]);
                let [fast, slow] = [fast, slow].map(|at| at.to(ty.signed()));
                let start =
                    slow.mul_add(slow_step, fast.mul_add(fast_step, strides.offset(&corner)));
                // The step may wrap only where it leads to no element.
                let step = slow_step * TILE_ROWS;
                let left = fast.lt(fast_room).select(slow_room - slow, 0);
                let element = (0..share).fold(pointer.at(start), |before, _| before.at(step));
                element.when(left.gt(share * TILE_ROWS))
            };
            self.scatter(TILE_SHARE, element, turn);
        });
    }

    /// Computes `count` elements that are accessed one by one. `arrange` is its own inverse.
    fn scatter(
        &self,
        count: usize,
        element: impl Fn(usize, Pointer<'k>, usize) -> Pointer<'k>,
        arrange: impl Fn(usize, Vec<Value<'k>>) -> Vec<Value<'k>>,
    ) {
        self.frame.run(
            count,
            |tensor, pointer| (0..count).map(|at| element(tensor, pointer, at).load()).collect(),
            &arrange,
            |tensor, pointer, elements| {
                for (at, value) in arrange(tensor, elements.to_vec()).into_iter().enumerate() {
                    element(tensor, pointer, at).store(value);
                }
            },
        );
    }
}
