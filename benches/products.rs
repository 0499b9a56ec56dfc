//! Matrix products and indexing, on one thread and on all of them. `products.py` prints the same
//! rows for PyTorch.

mod support;

use rayon::prelude::*;
use std::hint::black_box;
use support::{is_selected, nanoseconds, uniform};
use tensor_core::prelude::*;
use tensor_core::{ComputesIn, bf16, f16, threads, with_threads};

/// Prints the time of `call`, and how many billions of `amount` it gets through in a second.
fn row(name: &str, amount: usize, unit: &str, mut call: impl FnMut()) {
    print!("{name:44}");
    for count in [1, threads()] {
        let time = with_threads(count, || nanoseconds(&mut call));
        print!("{:12.3} us {:7.1} {unit:8}", time / 1e3, amount as f64 / time);
    }
    println!();
}

/// A matrix that is row-major for `'n'`, and the transpose of one for `'t'`.
fn stored<T: Float>(batch: &[usize], [rows, columns]: [usize; 2], form: char) -> Tensor<T> {
    let last = if form == 't' { [columns, rows] } else { [rows, columns] };
    uniform(&[batch, &last].concat(), -1.0, 1.0, rows as u64)
}

/// The right factor holds `W`s.
fn product<T: Float, W: ComputesIn<T::Compute>>(
    batch: &[usize],
    [m, n, k]: [usize; 3],
    forms: [char; 2],
) {
    let kind = if m == 1 && batch.is_empty() { "matvec" } else { "gemm" };
    let count: usize = batch.iter().product();
    let mixed = if T::DTYPE == W::DTYPE { String::new() } else { format!("*{}", W::DTYPE) };
    let [left, right] = forms;
    let name = format!("{kind} {}{mixed} {left}{right} {count} of {m}x{n}x{k}", T::DTYPE);
    if is_selected(&name) {
        let (a, b) = (stored::<T>(batch, [m, k], left), stored::<W>(batch, [k, n], right));
        let a = if left == 't' { a.t() } else { a.view() };
        let b = if right == 't' { b.t() } else { b.view() };
        let mut c = stored::<T>(batch, [m, n], 'n');
        let (amount, unit) = match kind {
            "matvec" => (n * k * size_of::<W>(), "GB/s"),
            _ => (2 * count * m * n * k, "GFLOP/s"),
        };
        row(&name, amount, unit, || c.gemm_mixed(1.0, black_box(a), black_box(b), 0.0).unwrap());
    }
}

/// The yardstick for `matvec`: each thread reads its part of the bytes, as several streams.
fn read(bytes: usize) {
    const STREAMS: usize = 4;
    let name = format!("matvec limit: read {} MB", bytes / 1_000_000);
    if is_selected(&name) {
        let lines = vec![[1u64; 8]; bytes / 64];
        let scan = |part: &[[u64; 8]]| {
            let (len, mut bits) = (part.len() / STREAMS, [0; 8]);
            for i in 0..len {
                for stream in 0..STREAMS {
                    bits.iter_mut().zip(part[stream * len + i]).for_each(|(bits, x)| *bits ^= x);
                }
            }
            black_box(bits);
        };
        row(&name, bytes, "GB/s", || match threads() {
            1 => scan(black_box(&lines)),
            count => lines.par_chunks(lines.len().div_ceil(count)).for_each(scan),
        });
    }
}

fn indexing(shape: [usize; 2], axis: usize, count: usize) {
    let label = |kind| format!("{kind} {count} of {}x{} axis {axis}", shape[0], shape[1]);
    if !is_selected(&label("index_select")) && !is_selected(&label("index_add")) {
        return;
    }
    let mut table = uniform::<f32>(&shape, -1.0, 1.0, 1);
    let ids = uniform::<f64>(&[count], 0.0, shape[axis] as f64, 2).cast::<i64>().eval();
    let values = table.index_select(axis as isize, &ids).unwrap();
    row(&label("index_select"), 4 * values.len(), "GB/s", || {
        black_box(table.index_select(axis as isize, &ids).unwrap());
    });
    row(&label("index_add"), 4 * values.len(), "GB/s", || {
        table.index_add(axis as isize, &ids, &values, 1.0).unwrap();
    });
}

fn main() {
    println!("{:44}{:32}{} threads", "m x n x k", "1 thread", threads());
    for side in [4, 16, 64, 256, 1024] {
        product::<f32, f32>(&[], [side; 3], ['n', 'n']);
    }
    for forms in [['n', 't'], ['t', 'n']] {
        product::<f32, f32>(&[], [256; 3], forms);
        product::<f32, f32>(&[], [1024; 3], forms);
    }
    product::<f64, f64>(&[], [1024; 3], ['n', 'n']);
    product::<bf16, bf16>(&[], [1024; 3], ['n', 'n']);
    for form in ['n', 't'] {
        product::<f32, f32>(&[], [4, 16_384, 768], ['n', form]);
        product::<f32, bf16>(&[], [4, 16_384, 768], ['n', form]);
    }
    product::<f32, f32>(&[], [64, 3136, 576], ['n', 'n']);
    product::<f32, f32>(&[], [512, 49, 4608], ['n', 'n']);
    product::<f32, f32>(&[12], [128, 128, 64], ['n', 't']);
    product::<f32, f32>(&[10_000], [4; 3], ['n', 'n']);

    for [n, k] in [[3072, 768], [768, 65_536], [65_536, 768]] {
        read(4 * n * k);
        for form in ['n', 't'] {
            product::<f32, f32>(&[], [1, n, k], ['n', form]);
            product::<f32, bf16>(&[], [1, n, k], ['n', form]);
        }
    }
    product::<f16, f16>(&[], [1, 65_536, 768], ['n', 't']);

    indexing([50_000, 768], 0, 1024);
    indexing([100_000, 16], 0, 100_000);
    indexing([1024, 1024], 1, 512);
}
