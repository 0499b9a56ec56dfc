//! The scatter. A *lane* is a line of positions along the indexed axis. Lanes never pick the same
//! element, so threads share them out, and each walks its own in order.

use super::{Rows, Triple, moved};
use crate::cpu::{cache::prefetch, pool};
use crate::indexing::check::widen;
use crate::indexing::{Picks, Update};
use crate::{DType, Element, Error, Integer, Result};
use std::marker::PhantomData;
use std::slice::{from_raw_parts, from_raw_parts_mut};
use std::sync::{Mutex, PoisonError};
use tensor_ir::Type;
use tensor_ir::lanes::{Scalar, Simd};

/// Neighbouring lanes are not parted into fewer than this, so that threads share few cache lines.
const LEAST_WIDTH: usize = 64;
/// How many rows in advance the table is asked for.
const AHEAD: usize = 8;

/// # Safety
/// As [`Indexing::scatter`](crate::indexing::Indexing::scatter).
pub unsafe fn run<T: Element, I: Integer>(
    picks: &Picks,
    axis: usize,
    update: Update,
) -> Result<()> {
    let mut rows = Rows::new(&picks.lanes(axis)?.plan());
    let along = [picks.table, picks.ids, picks.values].map(|view| view.layout.strides()[axis]);
    // Lanes go side by side unless each lies closer together than its neighbours do.
    if picks.step.unsigned_abs() < rows.strides[0].unsigned_abs() {
        rows.outer.insert(0, (rows.len, rows.strides));
        rows.len = 1;
    }
    let len = picks.values.shape()[axis];
    let lanes = Lanes::<T, I> {
        rows: &rows,
        len,
        along,
        across: rows.strides,
        step: picks.step,
        types: PhantomData,
    };

    let nanoseconds = picks.values.layout.len() / if rows.strides[1] == 0 { 4 } else { 1 };
    let threads = pool::threads().min(pool::pieces(nanoseconds));
    let width = rows.len.div_ceil(threads.div_ceil(rows.count())).next_multiple_of(LEAST_WIDTH);
    let parts = rows.len.div_ceil(width);
    let sorts = matches!(update, Update::Add(_)) && T::DTYPE != T::DTYPE.compute();
    let orders = Mutex::new(if sorts { reserve(threads, len)? } else { Vec::new() });
    let spare_orders = || orders.lock().unwrap_or_else(PoisonError::into_inner);

    pool::share(rows.count() * parts, nanoseconds, &|pieces| {
        let mut order = if sorts { spare_orders().pop().unwrap_or_default() } else { Vec::new() };
        let (mut starts, mut start) = (rows.starts(pieces.start / parts), [0; 3]);
        for piece in pieces.clone() {
            let column = if parts == 1 { 0 } else { piece % parts * width };
            if column == 0 || piece == pieces.start {
                start = starts.next().unwrap_or(start);
            }
            let first = moved(start, rows.strides, column as isize);
            let width = width.min(rows.len - column);
            // SAFETY: the caller vouches for the picks, and no two threads get the same lane.
            unsafe {
                match update {
                    Update::Replace => lanes.update(first, width, |_, value| value),
                    Update::Add(factor) if const { !T::DTYPE.is(T::DTYPE.compute()) } => {
                        lanes.add_halves(first, width, f32::from_word(factor), &mut order);
                    }
                    Update::Add(factor) => {
                        lanes
                            .update(first, width, move |old, value| add_scaled(old, factor, value));
                    }
                }
            }
        }
        if sorts {
            spare_orders().push(order);
        }
    });
    Ok(())
}

/// Indices, each with its position in a lane.
type Order = Vec<(isize, isize)>;

/// Room for each thread to sort a lane, had before anything is written.
fn reserve(threads: usize, len: usize) -> Result<Vec<Order>> {
    let one = |_| {
        let mut order = Order::new();
        let bytes = len.saturating_mul(size_of::<(isize, isize)>());
        order.try_reserve_exact(len).map_err(|_| Error::out_of_memory(bytes, "the CPU"))?;
        Ok(order)
    };
    (0..threads).map(one).collect()
}

/// `sum + factor * value`, for a type that is its own compute type. Integers wrap.
#[inline(always)]
fn add_scaled<T: Type>(sum: T, factor: u64, value: T) -> T {
    let (sum, value) = (sum.to_word(), value.to_word());
    T::from_word(match T::DTYPE {
        DType::F32 => {
            (f32::from_word(sum) + f32::from_word(factor) * f32::from_word(value)).to_word()
        }
        DType::F64 => {
            (f64::from_word(sum) + f64::from_word(factor) * f64::from_word(value)).to_word()
        }
        _ => sum.wrapping_add(factor.wrapping_mul(value)),
    })
}

struct Lanes<'a, T, I> {
    rows: &'a Rows,
    len: usize,
    along: Triple,
    across: Triple,
    step: isize,
    types: PhantomData<(T, I)>,
}

/// These take `width` neighbouring lanes from the offsets `first` on, and require what [`run`]
/// does for them.
impl<T: Element, I: Integer> Lanes<'_, T, I> {
    fn origins(&self) -> (*mut T, *const I, *const T) {
        let [table, ids, values] = self.rows.origins;
        (table.cast(), ids.cast(), values.cast())
    }

    /// The element that a position picks, if any.
    #[inline(always)]
    unsafe fn target(&self, [to, id, _]: Triple) -> Option<*mut T> {
        let (table, ids, _) = self.origins();
        // SAFETY: the position exists.
        let id = widen(unsafe { *ids.offset(id) }) as isize;
        (id >= 0).then(|| table.wrapping_offset(to + id * self.step))
    }

    #[inline(always)]
    unsafe fn update(&self, first: Triple, width: usize, combine: impl Fn(T, T) -> T) {
        let (values, across) = (self.origins().2, self.across);
        let start = |position: usize| moved(first, self.along, position as isize);
        // SAFETY: the positions exist, and an index other than -1 is in range.
        unsafe {
            if width == 1 {
                return self.update_line(first, self.along, self.len, &combine);
            }
            for position in 0..self.len {
                if across != [1, 0, 1] {
                    self.update_line(start(position), across, width, &combine);
                    continue;
                }
                if let Some(later) = self.target(start((position + AHEAD).min(self.len - 1))) {
                    prefetch(later);
                }
                if let Some(to) = self.target(start(position)) {
                    let from = from_raw_parts(values.offset(start(position)[2]), width);
                    let pairs = from_raw_parts_mut(to, width).iter_mut().zip(from);
                    pairs.for_each(|(to, &from)| *to = combine(*to, from));
                }
            }
        }
    }

    /// Updates `len` positions that are `strides` apart, in order.
    #[inline(never)]
    unsafe fn update_line(
        &self,
        first: Triple,
        strides: Triple,
        len: usize,
        combine: &impl Fn(T, T) -> T,
    ) {
        // Several indices are read first, so that no load waits for the address of a store.
        const BATCH: usize = 4;
        let (table, ids, values) = self.origins();
        let [table_stride, ids_stride, values_stride] = strides;
        let (step, len) = (self.step, len as isize);
        // SAFETY: the positions exist, and an index other than -1 is in range.
        unsafe {
            let (mut table, mut ids, mut values) =
                (table.offset(first[0]), ids.offset(first[1]), values.offset(first[2]));
            let mut next_id = || {
                let id = widen(*ids) as isize;
                ids = ids.wrapping_offset(ids_stride);
                id
            };
            let mut apply = |id: isize| {
                if id >= 0 {
                    *table.offset(id * step) = combine(*table.offset(id * step), *values);
                }
                (table, values) =
                    (table.wrapping_offset(table_stride), values.wrapping_offset(values_stride));
            };
            for _ in 0..len / BATCH as isize {
                std::array::from_fn::<_, BATCH, _>(|_| next_id()).into_iter().for_each(&mut apply);
            }
            (0..len % BATCH as isize).for_each(|_| apply(next_id()));
        }
    }

    /// Brings equal indices together, so that their sum stays in `f32` until it is complete.
    unsafe fn add_halves(&self, first: Triple, width: usize, factor: f32, order: &mut Order) {
        let (table, ids, values) = self.origins();
        let across = self.across;
        let sharing = if across[1] == 0 { width } else { 1 };
        // SAFETY: the positions exist, and an index other than -1 is in range.
        unsafe {
            let read = |from: *const T| f32::from_word(Scalar.load(from));
            for group in (0..width).step_by(sharing) {
                let first = moved(first, across, group as isize);
                let id_at = |position| widen(*ids.offset(first[1] + position * self.along[1]));
                order.clear();
                order.extend((0..self.len as isize).map(|at| (id_at(at) as isize, at)));
                order.sort_unstable();
                for equal in order.chunk_by(|a, b| a.0 == b.0).filter(|equal| equal[0].0 >= 0) {
                    for lane in 0..sharing as isize {
                        let [to, _, from] = moved(first, across, lane);
                        let to = table.offset(to + equal[0].0 * self.step);
                        let sum = equal.iter().fold(read(to), |sum, &(_, position)| {
                            sum + factor * read(values.offset(from + position * self.along[2]))
                        });
                        Scalar.store(to, sum.to_word());
                    }
                }
            }
        }
    }
}
