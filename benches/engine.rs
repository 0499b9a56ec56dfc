//! The engine away from the headline workloads: other types and layouts beside loops written by
//! hand and vectorised by the compiler, two threads beside one, and `eval` beside `assign`.

mod support;

use std::hint::black_box;
use support::{is_selected, nanoseconds, uniform};
use tensor_core::prelude::*;
use tensor_core::{bf16, f16, s, with_threads};

/// The lowest of three medians for each, taken in turns so that both meet the same noise.
fn race(mut first: impl FnMut(), mut second: impl FnMut()) -> (f64, f64) {
    (0..3).fold((f64::MAX, f64::MAX), |(a, b), _| {
        (a.min(nanoseconds(&mut first)), b.min(nanoseconds(&mut second)))
    })
}

/// Runs `work`, compiled for AVX2 if the processor has it.
#[inline(always)]
#[allow(unsafe_code)]
fn vectorised(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn with_avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: the processor has AVX2.
        return unsafe { with_avx2(work) };
    }
    work();
}

fn flat<T: Element>(tensor: &Tensor<T>) -> &[T] {
    black_box(tensor.as_slice().unwrap())
}

/// Times `ours` and `by_hand`, each into a destination of its own, and checks that they agree.
fn compare<T: Element>(
    name: &str,
    shape: &[usize],
    ours: impl Fn(&mut Tensor<T>),
    by_hand: impl Fn(&mut [T]),
) {
    let name = format!("{name} {shape:?}");
    if is_selected(&name) {
        let (mut left, mut right) = (Tensor::zeros(shape), Tensor::zeros(shape));
        let (ours, theirs) = race(
            || with_threads(1, || ours(black_box(&mut left))),
            || by_hand(black_box(right.as_slice_mut().unwrap())),
        );
        assert!(left == right, "{name}");
        println!(
            "{name:<36}{:>8.3} ns an element, {:>5.2} times as fast as by hand",
            ours / left.len() as f64,
            theirs / ours
        );
    }
}

/// A hand-written loop, inlined into [`vectorised`].
macro_rules! by_hand {
    (|$out:ident| $body:expr) => {
        |$out| {
            vectorised(
                #[inline(always)]
                || $body,
            )
        }
    };
}

/// `out[i] = body`, with each name standing for element `i` of a slice.
macro_rules! each {
    ($out:expr, [$($x:ident = $slice:expr),*] => $body:expr) => {{
        let out = $out;
        $(let $x = &$slice[..out.len()];)*
        for i in 0..out.len() {
            $(let $x = $x[i];)*
            out[i] = $body;
        }
    }};
}

fn types(shape: &[usize]) {
    let [b, c] = [1, 2].map(|seed| uniform::<f64>(shape, -9.0, 9.0, seed));
    compare(
        "f64",
        shape,
        |o| tensor!(o = b * 1.5 + c * c),
        by_hand!(|o| each!(o, [b = flat(&b), c = flat(&c)] => b * 1.5 + c * c)),
    );
    let (i, j) = (tensor!((b * 1e6) as i32).eval(), tensor!((c * 1e6) as i32).eval());
    compare(
        "i32",
        shape,
        |o| tensor!(o = (i * 3 + j) >> 2),
        by_hand!(|o| each!(o, [i = flat(&i), j = flat(&j)] => (i * 3 + j) >> 2)),
    );
    let (k, l) = (i.cast::<i64>().eval(), j.cast::<i64>().eval());
    compare(
        "i64",
        shape,
        |o| tensor!(o = (k + l).maximum(l)),
        by_hand!(|o| each!(o, [k = flat(&k), l = flat(&l)] => (k + l).max(l))),
    );
    compare(
        "i64 by a scalar",
        shape,
        |o| o.assign(&k / black_box(1000i64)),
        by_hand!(|o| {
            let divisor = black_box(1000);
            each!(o, [k = flat(&k)] => k / divisor)
        }),
    );
    let (u, v) = (i.cast::<u8>().eval(), j.cast::<u8>().eval());
    compare(
        "u8",
        shape,
        |o| tensor!(o = u.maximum(v) ^ 85),
        by_hand!(|o| each!(o, [u = flat(&u), v = flat(&v)] => u.max(v) ^ 85)),
    );
    compare(
        "mask",
        shape,
        |o| tensor!(o = i > j),
        by_hand!(|o| each!(o, [i = flat(&i), j = flat(&j)] => i > j)),
    );
    compare(
        "mean of bytes in i32",
        shape,
        |o| tensor!(o = ((u as i32 + v as i32) / 2) as u8),
        by_hand!(
            |o| each!(o, [u = flat(&u), v = flat(&v)] => ((i32::from(u) + i32::from(v)) / 2) as u8)
        ),
    );
    let (x, y) = (b.cast::<bf16>().eval(), c.cast::<bf16>().eval());
    let wide = |x: bf16| f32::from_bits(u32::from(x.to_bits()) << 16);
    compare(
        "bf16",
        shape,
        |o| tensor!(o = x * 1.5 + y),
        by_hand!(
            |o| each!(o, [x = flat(&x), y = flat(&y)] => bf16::from_f32(wide(x) * 1.5 + wide(y)))
        ),
    );
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("f16c") {
        let (x, y) = (b.cast::<f16>().eval(), c.cast::<f16>().eval());
        #[allow(unsafe_code)]
        // SAFETY: the processor has F16C.
        let by_hand = |o: &mut [f16]| unsafe { f16_by_hand(o, flat(&x), flat(&y)) };
        compare("f16", shape, |o| tensor!(o = x * 1.5 + y), by_hand);
    }
}

/// The compiler does not vectorise these conversions.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "f16c")]
#[allow(unsafe_code)]
fn f16_by_hand(out: &mut [f16], x: &[f16], y: &[f16]) {
    use std::arch::x86_64::*;
    use std::mem::transmute;
    // SAFETY: both types are plain numbers.
    let wide = |x| _mm256_cvtph_ps(unsafe { transmute::<[f16; 8], __m128i>(x) });
    each!(out.as_chunks_mut::<8>().0, [x = x.as_chunks::<8>().0, y = y.as_chunks::<8>().0] => {
        let sums = _mm256_add_ps(_mm256_mul_ps(wide(x), _mm256_set1_ps(1.5)), wide(y));
        // SAFETY: as above.
        unsafe { transmute::<__m128i, [f16; 8]>(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(sums)) }
    });
}

fn layouts(rows: usize, columns: usize) {
    let (shape, len) = ([rows, columns], rows * columns);
    let [b, c, d, e, f, g, h, i, j, k, l, m] =
        std::array::from_fn(|seed| uniform::<f32>(&shape, -1.0, 1.0, seed as u64));
    compare(
        "a dozen operands",
        &shape,
        |o| tensor!(o = b * c + d * e + f * g + h * i + j * k + l * m),
        by_hand!(|o| each!(
            o,
            [b = flat(&b), c = flat(&c), d = flat(&d), e = flat(&e), f = flat(&f), g = flat(&g),
             h = flat(&h), i = flat(&i), j = flat(&j), k = flat(&k), l = flat(&l), m = flat(&m)] =>
            b * c + d * e + f * g + h * i + j * k + l * m
        )),
    );
    compare(
        "many terms",
        &shape,
        |o| {
            tensor!(
                o = (b * c + d * e) * (b - c)
                    + (b * d - c * e) * (d + e)
                    + (b * e + c * d) * (b + d)
                    - (c + e) * (b * b - d * d)
            )
        },
        by_hand!(|o| each!(
            o,
            [b = flat(&b), c = flat(&c), d = flat(&d), e = flat(&e)] =>
            (b * c + d * e) * (b - c) + (b * d - c * e) * (d + e) + (b * e + c * d) * (b + d) - (c + e) * (b * b - d * d)
        )),
    );
    compare(
        "three outputs",
        &[3, len / 4],
        |o| {
            let (mut x, rest) = o.view_mut().split_at(0, 1).unwrap();
            let (mut y, mut z) = rest.split_at(0, 1).unwrap();
            let (b, c) = (&flat(&b)[..len / 4], &flat(&c)[..len / 4]);
            tensor! { x = b + c; y = b - c; z = b * c; }
        },
        by_hand!(|o| {
            let (x, rest) = o.split_at_mut(len / 4);
            let (y, z) = rest.split_at_mut(len / 4);
            for ((((x, y), z), b), c) in x.iter_mut().zip(y).zip(z).zip(flat(&b)).zip(flat(&c)) {
                (*x, *y, *z) = (b + c, b - c, b * c);
            }
        }),
    );
    let column = uniform::<f32>(&[rows, 1], 1.0, 2.0, 20);
    compare(
        "column broadcast",
        &shape,
        |o| tensor!(o = b * column),
        by_hand!(|o| for ((o, row), scale) in
            o.chunks_mut(columns).zip(flat(&b).chunks(columns)).zip(flat(&column))
        {
            each!(o, [b = row] => b * scale);
        }),
    );
    let offset = uniform::<f32>(&[rows, 1], -1.0, 1.0, 25);
    compare(
        "two columns",
        &shape,
        |o| tensor!(o = b * column + offset),
        by_hand!(|o| for (k, o) in o.chunks_mut(columns).enumerate() {
            let (scale, offset) = (flat(&column)[k], flat(&offset)[k]);
            each!(o, [b = &flat(&b)[k * columns..]] => b * scale + offset);
        }),
    );
    compare(
        "root of a column",
        &shape,
        |o| tensor!(o = b * (column + 1e-5).rsqrt() + c),
        by_hand!(|o| for (k, o) in o.chunks_mut(columns).enumerate() {
            let scale = 1.0 / (flat(&column)[k] + 1e-5).sqrt();
            each!(o, [b = &flat(&b)[k * columns..], c = &flat(&c)[k * columns..]] => b * scale + c);
        }),
    );
    let (points, shift, weights) = (
        uniform::<f32>(&[len / 3, 3], -1.0, 1.0, 21),
        [0.5f32, 1.5, 2.5],
        uniform::<f32>(&[len / 3, 1], 1.0, 2.0, 22),
    );
    compare(
        "rows of 3, row broadcast",
        points.shape(),
        |o| tensor!(o = points + shift),
        by_hand!(
            |o| each!(o.as_chunks_mut::<3>().0, [p = flat(&points).as_chunks::<3>().0] => [0, 1, 2].map(|i| p[i] + shift[i]))
        ),
    );
    compare(
        "rows of 3, column broadcast",
        points.shape(),
        |o| tensor!(o = points * weights),
        by_hand!(
            |o| each!(o.as_chunks_mut::<3>().0, [p = flat(&points).as_chunks::<3>().0, w = flat(&weights)] => p.map(|p| p * w))
        ),
    );
    compare(
        "three channels to one",
        &[len / 3],
        |o| {
            let channel = |k: usize| points.slice(s![.., k]);
            tensor!(o = 0.3 * channel(0) + 0.6 * channel(1) + 0.1 * channel(2));
        },
        by_hand!(
            |o| each!(o, [p = flat(&points).as_chunks::<3>().0] => 0.3 * p[0] + 0.6 * p[1] + 0.1 * p[2])
        ),
    );
    let [z, w] = [26, 27].map(|seed| uniform::<f32>(&[len / 2, 2], -1.0, 1.0, seed));
    compare(
        "complex product",
        z.shape(),
        |o| {
            let (mut real, mut imaginary) = o.view_mut().split_at(1, 1).unwrap();
            let [(a, b), (c, d)] = [&z, &w].map(|x| x.view().split_at(1, 1).unwrap());
            tensor! { real = a * c - b * d; imaginary = a * d + b * c; }
        },
        by_hand!(
            |o| each!(o.as_chunks_mut::<2>().0, [z = flat(&z).as_chunks::<2>().0, w = flat(&w).as_chunks::<2>().0] => [z[0] * w[0] - z[1] * w[1], z[0] * w[1] + z[1] * w[0]])
        ),
    );
    let [logits, totals] = [10, 1].map(|width| uniform::<f32>(&[len / 10, width], 1.0, 2.0, 23));
    compare(
        "rows of 10, column broadcast",
        logits.shape(),
        |o| tensor!(o = logits - totals),
        by_hand!(
            |o| each!(o.as_chunks_mut::<10>().0, [x = flat(&logits).as_chunks::<10>().0, t = flat(&totals)] => x.map(|x| x - t))
        ),
    );
    compare(
        "stencil",
        &[rows - 2, columns - 2],
        |o| {
            let at = |i: usize, j: usize| b.slice(s![i..i + rows - 2, j..j + columns - 2]);
            tensor!(o = at(0, 1) + at(2, 1) + at(1, 0) + at(1, 2) - 4.0 * at(1, 1));
        },
        by_hand!(|o| for (row, o) in o.chunks_mut(columns - 2).enumerate() {
            let b = &flat(&b)[row * columns..];
            each!(
                o,
                [up = b[1..], down = b[2 * columns + 1..], left = b[columns..], right = b[columns + 2..], middle = b[columns + 1..]] =>
                up + down + left + right - 4.0 * middle
            );
        }),
    );
    compare(
        "stepped",
        &[rows, columns / 2],
        |o| tensor!(o = b.slice(s![.., ..;2]) + c.slice(s![.., 1..;2])),
        by_hand!(
            |o| each!(o, [b = flat(&b).as_chunks::<2>().0, c = flat(&c).as_chunks::<2>().0] => b[0] + c[1])
        ),
    );
    compare(
        "flipped",
        &shape,
        |o| tensor!(o = b + c.flip(1)),
        by_hand!(|o| for ((o, b), c) in
            o.chunks_mut(columns).zip(flat(&b).chunks(columns)).zip(flat(&c).chunks(columns))
        {
            o.iter_mut().zip(b).zip(c.iter().rev()).for_each(|((o, b), c)| *o = b + c);
        }),
    );
    let inner = columns - 3;
    compare(
        "update of ragged rows",
        &[rows, inner],
        |o| {
            let b = b.slice(s![.., 3..]);
            tensor!(o = if b > o { b } else { o });
        },
        by_hand!(|o| for (o, b) in o.chunks_mut(inner).zip(flat(&b).chunks(columns)) {
            o.iter_mut().zip(&b[3..]).for_each(|(o, &b)| *o = if b > *o { b } else { *o });
        }),
    );
    let half = b.reshape([len]).unwrap().slice(s![..len / 2]);
    compare(
        "stepped destination",
        &[len / 2, 2],
        |o| o.slice_mut(s![.., 1]).assign(half * 2.0),
        by_hand!(|o| for (o, b) in o.as_chunks_mut::<2>().0.iter_mut().zip(flat(&b)) {
            o[1] = 2.0 * b;
        }),
    );
    let squares = uniform::<f32>(&[len / 64, 8, 8], -1.0, 1.0, 24);
    compare(
        "transposed 8x8 matrices",
        squares.shape(),
        |o| tensor!(o = squares + squares.permute([0, 2, 1])),
        by_hand!(
            |o| each!(o.as_chunks_mut::<64>().0, [x = flat(&squares).as_chunks::<64>().0] => std::array::from_fn(|k| x[k] + x[k % 8 * 8 + k / 8]))
        ),
    );
}

fn triad<T: Float>(len: usize) -> impl FnMut() {
    let [mut o, b, c] = [1, 2, 3].map(|seed| uniform::<T>(&[len], 0.0, 1.0, seed));
    move || tensor!(o = b * 1.5 + c * 2.5)
}

fn halves() {
    const LEN: usize = 1 << 25;
    with_threads(1, || {
        let (half, single) = race(triad::<f16>(LEN), triad::<f32>(LEN));
        println!("f16 takes {:.2} of the time of f32", half / single);
        let (half, single) = race(triad::<bf16>(LEN), triad::<f32>(LEN));
        println!("bf16 takes {:.2} of the time of f32", half / single);
    });
}

fn sizes(len: usize) {
    let [mut o, mut p, b, c] = [1, 2, 3, 4].map(|seed| uniform::<f32>(&[len], 0.0, 1.0, seed));
    let mut threads = |formula: &dyn Fn(&mut Tensor<f32>)| {
        race(|| with_threads(1, || formula(&mut o)), || with_threads(2, || formula(&mut p)))
    };
    let (short, long) = (tensor!(b * 1.5 + c * 2.5), tensor!((b - c).exp().ln_1p()));
    let (short_times, long_times) = (threads(&|o| o.assign(short)), threads(&|o| o.assign(long)));
    let (assign, eval) = race(|| black_box(&mut o).assign(short), || drop(black_box(short.eval())));
    println!(
        "size {len:>9}: {:>6.3} ns an element; two threads take {:.2} (short formula) and {:.2} (long) of one; eval takes {:.2} of assign",
        short_times.0 / len as f64,
        short_times.1 / short_times.0,
        long_times.1 / long_times.0,
        eval / assign
    );
}

/// Several results are alive at once, as a function's temporaries are.
fn temporaries(len: usize) {
    let b = uniform::<f32>(&[len], 0.0, 1.0, 1);
    let mut outputs = [(); 6].map(|()| b.clone());
    let (assign, eval) = race(
        || black_box(&mut outputs).iter_mut().for_each(|o| o.assign(&b * 2.0)),
        || drop(black_box([(); 6].map(|()| (&b * 2.0).eval()))),
    );
    println!("six temporaries of {len:>6}: eval takes {:.2} of assign", eval / assign);
}

fn main() {
    for (rows, columns) in [(64, 250), (1024, 1024)] {
        types(&[rows, columns]);
        layouts(rows, columns);
    }
    if is_selected("half") {
        halves();
    }
    if is_selected("temporaries") {
        [3_000, 25_000, 100_000].into_iter().for_each(temporaries);
    }
    let lens = [
        1,
        100,
        3_000,
        10_000,
        20_000,
        50_000,
        100_000,
        200_000,
        1_000_000,
        10_000_000,
        100_000_000,
    ];
    lens.into_iter().filter(|len| is_selected(&format!("size {len}"))).for_each(sizes);
}
