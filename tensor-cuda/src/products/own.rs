//! Chooses among our own [`kernels`], and launches them.

use super::kernels::{self, Route, Stage, Variant};
use super::split::Split;
use crate::Cuda;
use crate::launch::span;
use tensor_core::engine::Contents;
use tensor_core::products::Product;
use tensor_core::{DType, Result};
use tensor_ir::ptx::{Arguments, Ty, WARP};

/// Whether one thread for each element of the result is the best that can be done.
pub fn is_tiny(&Product { m, n, k, .. }: &Product) -> bool {
    k <= 4 || (k <= 32 && (m * n <= 256 || m.min(n) == 1))
}

/// The kernel that the shape asks for, whatever the GPU.
fn route(product: &Product) -> Route {
    match product {
        _ if is_tiny(product) => Route::Elements,
        Product { m: 1, .. } => Route::Matvec,
        _ => Route::Tiles { side: 4 },
    }
}

/// Large tiles in place of small ones, if they fill this GPU. Both give the same bits.
fn enlarged(gpu: &Cuda, route: Route, dtype: DType, product: &Product) -> Route {
    let large = Route::Tiles { side: 8 };
    let [rows, columns] = large.block_shape();
    let tiles = product.count() * (product.m / rows) * (product.n / columns);
    match route {
        Route::Tiles { .. } if tiles >= gpu.multiprocessors() && dtype != DType::F64 => large,
        _ => route,
    }
}

/// Queues a product.
///
/// # Safety
/// `product` upholds its invariants for the types of `a`, `b` and `c` on this GPU.
pub unsafe fn multiply(gpu: &Cuda, mut dtypes: [DType; 3], mut product: Product) -> Result<()> {
    if product.m > 1 && (product.n == 1 || product.c.down == 1) {
        product.transpose();
        dtypes.swap(0, 1);
    }
    let ([a, b, c], route) = (dtypes, route(&product));
    let Some(split) = Split::of(&product, route) else {
        // SAFETY: the caller's promise.
        return unsafe { launch(gpu, route, Stage::Whole, dtypes, &product, product.k) };
    };
    let wide = c.compute();
    let sums = gpu.buffer(split.sums() * wide.size(), Contents::Unspecified)?;
    let (parts, total) = (split.parts(sums.ptr()), split.total(sums.ptr()));
    let adding = if total.k <= WARP as usize { Route::Elements } else { Route::Matvec };
    // SAFETY: the parts read the product's own terms, and write all the sums before one is read.
    unsafe {
        launch(gpu, route, Stage::Parts, [a, b, wide], &parts, product.k)?;
        launch(gpu, adding, Stage::Total, [wide, wide, c], &total, total.k)
    }
}

/// Queues one kernel. `terms` is `product.k`, or for [`Stage::Parts`] that of the whole product.
///
/// # Safety
/// `product` upholds its invariants for these types on this GPU, in all that `stage` reads.
unsafe fn launch(
    gpu: &Cuda,
    route: Route,
    stage: Stage,
    dtypes: [DType; 3],
    product: &Product,
    terms: usize,
) -> Result<()> {
    let dtype = dtypes[2].compute();
    let route = enlarged(gpu, route, dtype, product);
    let Product { m, n, k, alpha, beta, a, b, c, ref batch } = *product;

    // There is always a batch axis, so that the common cases share one kernel.
    let mut shape: Vec<usize> = batch.iter().rev().map(|axis| axis.len).collect();
    shape.resize(batch.len().max(1), 1);
    let strides = [(0, a), (1, b), (2, c)].map(|(i, matrix)| {
        let mut strides: Vec<isize> = batch.iter().rev().map(|axis| axis.strides[i]).collect();
        strides.resize(shape.len(), 0);
        strides.extend([matrix.down, matrix.across]);
        strides
    });
    let reach = |i: usize, last: [usize; 2]| span(&[&shape[..], &last].concat(), &strides[i]);
    let extents =
        [terms, product.count() * m * n, reach(0, [m, k]), reach(1, [k, n]), reach(2, [m, n])];
    let ty = gpu.index_type(extents.into_iter().fold(0, usize::max));

    shape.extend(route.units(m, n));
    let (rank, units) = (shape.len(), shape.iter().product());
    let variant = Variant { route, stage, dtypes, ty, rank };
    let entry = gpu.kernel(route.name(), variant, |kernel| kernels::build(kernel, variant))?;

    let mut arguments = Arguments::new();
    arguments.index(ty, units).shape(ty, &shape).index(ty, m).index(ty, n).index(ty, k);
    if stage == Stage::Parts {
        arguments.index(ty, terms);
    }
    for coefficient in [alpha, beta] {
        let narrow = u64::from((coefficient as f32).to_bits());
        arguments
            .param(Ty::of(dtype), if dtype == DType::F64 { coefficient.to_bits() } else { narrow });
    }
    for (matrix, strides) in [a, b, c].iter().zip(&strides) {
        arguments.pointer(matrix.ptr).strides(ty, strides);
    }
    // SAFETY: the kernels guard every access by `m`, `n` and `k`, and write each result once.
    unsafe {
        match route {
            Route::Elements => entry.launch_over(units, &arguments),
            _ => entry.launch(gpu.blocks(units), route.threads(), &arguments),
        }
    }
}
