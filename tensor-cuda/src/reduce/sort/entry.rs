//! Each element is sorted as an *entry*: an integer rank and its index, so that no two are equal.

use tensor_core::DType;
use tensor_ir::Kind;
use tensor_ir::ptx::{Divisor, Kernel, Pointer, Ty, Value};

/// The adjacent entries of a run that one thread makes.
pub const SHARE: usize = 8;

pub type Entry<'k> = [Value<'k>; 2];

/// What the instructions depend on.
#[derive(Clone, Copy, Hash)]
pub struct Variant {
    pub dtype: DType,
    pub ty: Ty,
    /// The axes that number the lines.
    pub rank: usize,
}

impl Variant {
    /// The types of an entry's rank and index.
    pub fn entry(self) -> [DType; 2] {
        let integer = |is_wide: bool| if is_wide { DType::I64 } else { DType::I32 };
        [integer(self.dtype.size() == 8), integer(self.ty == Ty::U64)]
    }
}

/// The parameters that describe sorted runs.
#[derive(Clone, Copy)]
pub struct Runs<'k> {
    pub arrays: [Pointer<'k>; 2],
    /// How many each line has.
    pub count: Divisor<'k>,
    pub pitch: Divisor<'k>,
}

impl<'k> Runs<'k> {
    pub fn declare(k: &'k Kernel, variant: Variant) -> Self {
        let arrays = variant.entry().map(|dtype| k.output("runs", dtype));
        Self {
            arrays,
            count: k.divisor("count", variant.ty),
            pitch: k.divisor("pitch", variant.ty),
        }
    }

    /// Writes a thread's share from `at`, a multiple of [`SHARE`].
    pub fn store_share(self, at: Value<'k>, entries: &[Entry<'k>]) {
        for (part, array) in self.arrays.iter().enumerate() {
            array.at(at).store_vector(&Vec::from_iter(entries.iter().map(|entry| entry[part])));
        }
    }
}

/// Declares the input, and gives the address of an element from its line and its index.
pub fn input<'k>(k: &'k Kernel, variant: Variant) -> impl Fn(Value<'k>, Value<'k>) -> Pointer<'k> {
    let Variant { dtype, ty, rank } = variant;
    let (data, shape) = (k.input("input", dtype), k.shape(ty, rank));
    let (across, along) = (k.strides(ty, rank), k.strides(ty, 1));
    move |line, index| data.at(across.offset(&shape.coordinates(line)) + along.offset(&[index]))
}

/// The entry of an element. Unless it `is_real`, nothing is read and the rank is the last.
pub fn read<'k>(
    element: Pointer<'k>,
    index: Value<'k>,
    is_real: Value<'k>,
    is_descending: Value<'k>,
) -> Entry<'k> {
    let rank = rank(element.dtype(), element.when(is_real).load());
    let rank = is_real.select(is_descending.select(!rank, rank), greatest(rank));
    [rank, index.to(index.ty().signed())]
}

/// A signed integer in the order of `x`, in which NaN is highest and the zeros are equal.
fn rank(dtype: DType, x: Value<'_>) -> Value<'_> {
    if dtype.kind() != Kind::Float {
        return x;
    }
    let magnitude = x.abs().reinterpret(x.ty().signed());
    x.ne(x).select(greatest(magnitude), x.lt(0.0).select(-magnitude, magnitude))
}

pub fn greatest(like: Value<'_>) -> Value<'_> {
    like.like(u64::MAX >> (65 - like.ty().bits()))
}

pub fn precedes<'k>(a: Entry<'k>, b: Entry<'k>) -> Value<'k> {
    if a.iter().any(|part| part.ty() == Ty::I64) {
        return a[0].lt(b[0]) | (a[0].eq(b[0]) & a[1].lt(b[1]));
    }
    // As one number they take two comparisons, not three.
    let joined = |[rank, index]: Entry<'k>| {
        rank.kernel().pure("mov.b64 $0, {$1, $2};", Ty::I64, &[index, rank])
    };
    joined(a).lt(joined(b))
}

pub fn choose<'k>(mask: Value<'k>, yes: Entry<'k>, no: Entry<'k>) -> Entry<'k> {
    [0, 1].map(|part| mask.select(yes[part], no[part]))
}
