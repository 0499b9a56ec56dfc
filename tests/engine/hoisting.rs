//! Costly operations on broadcast operands, which leave the loop, against one operation at a time.

use crate::allocator::BYTES;
use crate::isas::on_every_isa;
use tensor_core::prelude::*;
use tensor_core::{bf16, f16, s, with_threads};

/// Values in (0, 1).
fn noise<T: Float>(shape: &[usize], seed: usize) -> Tensor<T> {
    let value = |k: usize| ((k * 7919 + seed * 104_729) % 997 + 1) as f32 / 998.0;
    let values = Vec::from_iter((0..shape.iter().product()).map(value));
    Tensor::from_vec(shape, values).unwrap().cast::<T>().eval()
}

/// The shape of a result, and of two operands that it repeats. The last three need several blocks.
const SHAPES: [[&[usize]; 3]; 8] = [
    [&[3, 2001], &[2001], &[3, 1]],
    [&[96, 256], &[96, 1], &[256]],
    [&[700, 21], &[700, 1], &[]],
    [&[3, 17, 301], &[17, 1], &[3, 1, 301]],
    [&[12_001], &[1], &[]],
    [&[7001, 9], &[7001, 1], &[9]],
    [&[9, 7001], &[7001], &[9, 1]],
    [&[70, 8, 101], &[70, 1, 101], &[70, 8, 1]],
];

fn for_each_shape<T: Float>(check: impl Fn([Tensor<T>; 3])) {
    on_every_isa(|| {
        if tensor_core::Isa::current() != tensor_core::Isa::Portable {
            SHAPES.iter().for_each(|shapes| check([0, 1, 2].map(|k| noise(shapes[k], k))));
        }
    })
}

macro_rules! assert_unfused {
    ($T:ty, |$x:ident, $a:ident, $b:ident| $formula:expr) => {
        for_each_shape::<$T>(|[$x, $a, $b]| {
            let ($x, $a, $b) = ($x.view(), $a.view(), $b.view());
            let formula = $formula;
            assert!(formula.eval() == formula.eval_unfused(), "{:?}", $x.shape());
        })
    };
}

#[test]
fn a_normalisation_agrees_with_a_plain_loop() {
    let [x, variance, gamma] =
        [&[90, 200][..], &[90, 1], &[200]].map(|shape| noise::<f32>(shape, shape[0]));
    let y: Tensor<f32> = tensor!(x * (1.0 / (variance + 0.5).sqrt()) * gamma).eval();
    for (row, column) in (0..90).flat_map(|row| (0..200).map(move |column| (row, column))) {
        let scale = 1.0 / (variance[[row, 0]] + 0.5).sqrt();
        assert_eq!(y[[row, column]], x[[row, column]] * scale * gamma[[column]]);
    }
}

#[test]
fn short_long_and_staged_formulas_agree() {
    assert_unfused!(f32, |x, a, b| x * (a + 0.5).sqrt().recip() + b);
    assert_unfused!(f64, |x, a, b| x * a.sqrt() + b);
    assert_unfused!(f32, |x, a, b| (x - a) / (a + 0.5).sqrt() * b + b);
    assert_unfused!(f32, |x, a, b| x * a.powf(-1.5) / b);
    assert_unfused!(f32, |x, a, b| a.sigmoid() * x + b.tanh());
    assert_unfused!(f32, |x, a, b| ((x - a) * (a.exp() + b).rsqrt()).silu() + b.ln());
    assert_unfused!(f64, |x, a, b| (a.ln() * b.sin()).exp() - x / b);
}

#[test]
fn a_shared_value_serves_both_the_loop_and_what_leaves_it() {
    assert_unfused!(f32, |x, a, b| tensor! {
        let root = (a + 1.0).sqrt();
        let unused = b.exp();
        x * root + (root * root).ln() + a * (x * b).sqrt()
    });
    assert_unfused!(f32, |x, a, b| a.exp().apply(|e| e.ln() * x + b.apply(|b| b.sin() * e)));
    assert_unfused!(f32, |x, a, b| tensor!(x * grad!((a * b).tanh() / a.exp(), a)));
}

#[test]
fn values_of_every_type_leave_the_loop() {
    assert_unfused!(f16, |x, a, b| x * (a.cast::<bf16>().cast::<f16>() + 0.1).ln() + b.exp());
    assert_unfused!(f32, |x, a, b| x * (a.cast::<f64>() + 0.1).ln().cast::<f32>().exp() + b);
    assert_unfused!(f32, |x, a, b| x * (a.gt(0.3) & a.lt(0.8)).condition(a, 0.25).exp() + b);
    assert_unfused!(f32, |x, a, b| x * a.powi((a * 9.0).cast::<i32>() - 4) + b);
    assert_unfused!(f32, |x, a, b| {
        let [x, a, b] = [x, a, b].map(|view| (view * 255.0).cast::<u8>());
        x + (a + 100) / (a / 20) / 2 + b
    });
    assert_unfused!(f32, |x, a, b| {
        let [x, a, b] = [x, a, b].map(|view| (view * 1e12).cast::<i64>());
        x + a / 1000 + b / -7
    });
}

#[test]
fn powers_of_scalars_leave_the_loop_of_a_dense_job() {
    let (x, rate, steps) = (noise::<f32>(&[9001], 1), 0.999f32, 1000);
    let formula = tensor!(x / (1.0 - rate.powi(steps)) + rate.powf(0.3));
    assert!(formula.eval() == formula.eval_unfused());
}

#[test]
fn more_operations_than_can_leave_stay_in_the_loop() {
    fn eight<A: Expression<Elem = f32, Device = Cpu>>(
        a: A,
    ) -> impl Expression<Elem = f32, Device = Cpu> {
        tensor!(
            (((((((a + 1.0).sqrt() + 2.0).sqrt()).recip() + 3.0).sqrt()).sqrt()).recip() + 4.0)
                .sqrt()
                .sqrt()
        )
    }
    let (x, a) = (noise::<f32>(&[40, 300], 1), noise::<f32>(&[40, 1], 2));
    let formula = &x * eight(eight(eight(eight(eight(&a)))));
    assert!(formula.eval() == formula.eval_unfused());
}

#[test]
fn updates_of_any_layout_read_each_old_element_once() {
    for_each_shape::<f32>(|[x, a, b]| {
        let wanted_x = (&x * a.sigmoid()).eval_unfused();
        let wanted_y = (&wanted_x + &x / (&b + 1.0).sqrt()).eval_unfused();
        let reversed = Vec::from_iter((0..x.rank() as isize).rev());
        let (mut turned, mut flipped) = (x.permute(&reversed).eval(), x.flip(-1).eval());
        let (mut p, mut q) = (turned.permute_mut(&reversed), flipped.flip_mut(-1));
        tensor! {
            p *= a.sigmoid();
            q = p + q / (b + 1.0).sqrt();
        }
        assert!(p == wanted_x && q == wanted_y, "{:?}", x.shape());
    });
}

#[test]
fn operands_with_any_strides_leave_the_loop() {
    let (x, table) = (noise::<f32>(&[150, 150], 1), noise::<f32>(&[300, 150], 2));
    let stretched = table.slice(s![7]).broadcast_to([150, 150]);
    let (column, row) = (table.slice(s![..;2, 5..6]), table.slice(s![3]).flip(0));
    for repeated in [column, row, table.slice(s![150.., 0]), stretched, stretched.t()] {
        let formula = &x * repeated.tanh();
        assert!(formula.eval() == formula.eval_unfused(), "{:?}", repeated.strides());
    }
}

#[test]
fn threads_share_blocks_or_the_parts_of_one() {
    for rows in [300, 60_000] {
        let (x, a) = (noise::<f32>(&[rows, 480_000 / rows], 1), noise::<f32>(&[rows, 1], 2));
        let formula = &x * a.tanh();
        assert!(with_threads(2, || formula.eval()) == formula.eval_unfused());
    }
}

#[test]
fn hoisting_allocates_nothing_and_fits_a_small_stack() {
    let work = || {
        let (x, a) = (noise::<f64>(&[64, 7001], 1), noise::<f64>(&[7001, 1], 2));
        let (mut y, half) = (x.t().eval(), x.t() * a.exp() + x.t() * a.ln());
        BYTES.set(0);
        with_threads(1, || y.assign(half + half * x.flip(0).t()));
        assert_eq!(BYTES.get(), 0);
        assert!(y == (half + half * x.flip(0).t()).eval_unfused());

        // The last block is small enough to have all its operands copied.
        let [x, a, b] = [&[2, 1, 1][..], &[25], &[1563, 25]].map(|shape| noise::<f32>(shape, 3));
        let formula = (&x * a.exp() + b.ln()).exp();
        assert!(with_threads(1, || formula.eval()) == formula.eval_unfused());
    };
    // The guide's 128 KiB leave some for the caller.
    let stack = if cfg!(debug_assertions) { 2 << 20 } else { 112 << 10 };
    std::thread::Builder::new().stack_size(stack).spawn(work).unwrap().join().unwrap();
}

/// These rows leave one to the last block, which the portable loop would otherwise take.
#[test]
fn the_smallest_block_is_given_its_values() {
    let x = Tensor::<f64>::full([3137, 6], 3.0);
    let [a, b, c] = [4.0, 16.0, 64.0].map(|value| Tensor::<f64>::full([3137, 1], value));
    let y = tensor!(x * (1.0 / a.sqrt()) + 1.0 / b.sqrt() + 1.0 / c.sqrt()).eval();
    assert!(y.iter().all(|&y| y == 1.875));
}
