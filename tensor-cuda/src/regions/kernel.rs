//! The kernel that sums a box of an image for each output, or finds its maximum.
//!
//! Each thread folds one box in row-major order, as each lane does on the CPU, so the bits agree.
//! Its parameters, in order: the output's address, its shape and its strides; the input's address,
//! its strides and its lengths but the channels; the three steps; the address of the spans, their
//! stride from one entry to the next, and the output's three lengths; the images, if any; the
//! divisors, or the places and their strides, if any; and the number of outputs.

use tensor_core::DType;
use tensor_core::regions::SHORT_SUM;
use tensor_ir::ptx::{Kernel, Pointer, Ty, Value};

/// What is done with a box.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fold {
    Sum { has_divisors: bool },
    Max { has_places: bool },
}

/// All that the instructions depend on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Variant {
    /// What is done with a box.
    pub fold: Fold,
    /// The input's type.
    pub input: DType,
    /// The output's type.
    pub output: DType,
    /// Whether a table names the image of each entry.
    pub has_images: bool,
    /// Whether neighbouring threads take neighbouring channels, rather than positions. The shape
    /// then has its channels last.
    pub is_channels_last: bool,
    /// The type of indices.
    pub ty: Ty,
}

/// The cells of one thread.
struct Cells<'k> {
    channel: Pointer<'k>,
    strides: [Value<'k>; 3],
    lens: [Value<'k>; 3],
    steps: [Value<'k>; 3],
    /// The start and the end along each axis.
    spans: [[Value<'k>; 2]; 3],
}

impl<'k> Cells<'k> {
    /// Calls `visit` with the value and the position of each.
    fn each(&self, visit: impl FnOnce(Value<'k>, [Value<'k>; 3])) {
        let Self { channel, strides, steps, spans, .. } = *self;
        let k = steps[0].kernel();
        let moved = |from: Pointer<'k>, axis: usize, to: Value<'k>| {
            from.at(to.to(strides[axis].ty()) * strides[axis])
        };
        k.for_(spans[0][0], spans[0][1], steps[0], |d| {
            k.for_(spans[1][0], spans[1][1], steps[1], |h| {
                let row = moved(moved(channel, 0, d), 1, h);
                k.for_(spans[2][0], spans[2][1], steps[2], |w| {
                    visit(moved(row, 2, w).load(), [d, h, w]);
                });
            });
        });
    }

    /// How many there are, skipped ones included.
    fn count(&self) -> Value<'k> {
        let [depth, height, width] = self.spans.map(|[start, end]| end - start);
        depth * height * width
    }

    fn sum(&self, dtype: DType, divisor: Option<Value<'k>>, to: Pointer<'k>) {
        let (k, from) = (self.steps[0].kernel(), self.channel.dtype().compute());
        let total = k.var(k.literal(dtype, 0));
        self.each(|value, _| total.set(total.get() + k.cast(from, dtype, value)));
        let mean = divisor.map_or(total.get(), |by| total.get() / k.cast(from, dtype, by));
        to.store(k.cast(dtype, to.dtype(), mean));
    }

    /// The maximum and its place.
    fn max(&self) -> (Value<'k>, Value<'k>) {
        let (k, ty) = (self.steps[0].kernel(), Ty::of(self.channel.dtype()));
        let index = |position| row_major_index(position, self.lens);
        let best = k.var(k.constant(ty, f64::NEG_INFINITY));
        let place = k.var(index(self.spans.map(|[start, _]| start)));
        self.each(|value, position| {
            let old = best.get();
            let stays = value.le(old) | old.ne(old);
            best.set(stays.select(old, value));
            place.set(stays.select(place.get(), index(position)));
        });
        let has_cells = self.count().ne(0);
        (has_cells.select(best.get(), 0.0), has_cells.select(place.get().to(Ty::I64), -1))
    }
}

fn row_major_index<'k>([d, h, w]: [Value<'k>; 3], lens: [Value<'k>; 3]) -> Value<'k> {
    d.mul_add(lens[1], h).mul_add(lens[2], w)
}

/// An entry of a table, within `low..=high` and of their type.
fn clipped<'k>(entry: Value<'k>, low: Value<'k>, high: Value<'k>) -> Value<'k> {
    entry.max(low.to(Ty::I64)).min(high.to(Ty::I64)).to(low.ty())
}

/// Writes the kernel.
pub fn build(k: &Kernel, variant: Variant) {
    let Variant { fold, ty, .. } = variant;
    let (output, shape, output_strides) =
        (k.output("output", variant.output), k.shape(ty, 5), k.strides(ty, 5));
    let (input, strides) = (k.input("input", variant.input), k.strides(ty, 5));
    let (image_count, lens) = (k.param("images", ty), [(); 3].map(|()| k.param("len", ty)));
    let steps = [(); 3].map(|()| k.param("step", ty));
    let (spans, spans_stride) = (k.input("spans", DType::I64), k.param("stride", ty));
    let output_lens = [(); 3].map(|()| k.param("len", ty));
    let images = variant.has_images.then(|| k.input("images", DType::I64));
    let divisors = (fold == Fold::Sum { has_divisors: true })
        .then(|| k.input("divisors", variant.input.compute()));
    let places = (fold == Fold::Max { has_places: true })
        .then(|| (k.output("places", DType::I64), k.strides(ty, 5)));

    k.grid_stride(k.param("count", ty), |index| {
        let mut at = shape.coordinates(index);
        if variant.is_channels_last {
            at[1..].rotate_right(1);
        }
        let position = [at[2], at[3], at[4]];
        let (zero, mut table) = (k.constant(ty, 0), spans.at(at[0] * spans_stride));
        let spans = [0, 1, 2].map(|axis| {
            let span = table.at(position[axis] * 2);
            table = table.at(output_lens[axis] * 2);
            let start = clipped(span.load(), zero, lens[axis]);
            [start, clipped(span.at(1).load(), start, lens[axis])]
        });
        let image =
            images.map_or(at[0], |table| clipped(table.at(at[0]).load(), zero, image_count - 1));
        let channel = input.at(strides.offset(&[image, at[1]]));
        let cells = Cells {
            channel,
            strides: [2, 3, 4].map(|axis| strides.along[axis]),
            lens,
            steps,
            spans,
        };

        let to = output.at(output_strides.offset(&at));
        if let Fold::Sum { .. } = fold {
            let divisor = divisors.map(|all| all.at(row_major_index(position, output_lens)).load());
            let is_long = match variant.input {
                DType::F64 => k.constant(Ty::Bool, false),
                _ => cells.count().gt(SHORT_SUM),
            };
            let sum_in = |dtype| cells.sum(dtype, divisor, to);
            k.if_else(is_long, || sum_in(DType::F64), || sum_in(variant.input.compute()));
        } else {
            let (best, place) = cells.max();
            to.store(best);
            if let Some((places, strides)) = &places {
                places.at(strides.offset(&at)).store(place);
            }
        }
    });
}
