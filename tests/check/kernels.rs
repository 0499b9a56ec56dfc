//! Hand-written kernels against expressions: a sound one passes, and each planted fault is named.

use crate::panic_of;
use tensor_core::check::{self, Grid, Report, Tolerance};
use tensor_core::prelude::*;
use tensor_core::{bf16, s};

/// A kernel for any layout that calls `scalar` with each position, the length and the inputs.
fn kernel<T: Element, U: Element, const N: usize>(
    scalar: impl Fn(usize, usize, [T; N]) -> U,
) -> impl FnMut(ViewMut<U>, [View<T>; N]) {
    move |mut out, inputs| {
        let (inputs, len) = (inputs.map(|input| input.to_vec()), out.len());
        let values = (0..len).map(|i| scalar(i, len, inputs.each_ref().map(|input| input[i])));
        out.assign(&Tensor::from_vec(out.shape(), values.collect()).unwrap());
    }
}

/// Checks `scalar` against `(a * b + c).maximum(-1.0)`.
fn against_formula(grid: Grid, scalar: fn(usize, usize, [f32; 3]) -> f32) -> Report {
    grid.compare(kernel(scalar), |[a, b, c]| (a * b + c).maximum(-1.0)).unwrap()
}

fn floor(x: f32) -> f32 {
    if x < -1.0 { -1.0 } else { x }
}

/// The default grid is slow in an unoptimised build, and most faults need less.
fn small() -> Grid {
    Grid::new().shapes([&[3][..], &[8], &[12], &[5, 7], &[64]])
}

fn inputs(report: &Report) -> Vec<f32> {
    report.inputs.iter().map(|(_, value)| value.get().unwrap()).collect()
}

#[test]
fn a_sound_kernel_passes_the_whole_grid() {
    let report = against_formula(Grid::new(), |_, _, [a, b, c]| floor(a * b + c));
    assert!(report.passed() && report.max_ulps == 0, "{report}");
}

#[test]
fn other_element_types_work() {
    small()
        .assert(kernel(|_, _, [a, b]: [u8; 2]| a.wrapping_add(b) > a), |[a, b]| tensor!(a + b > a));
    small().assert(kernel(|_, _, [a]: [bf16; 1]| a.to_f32() as i64), |[a]| a.cast::<i64>());
}

#[test]
fn a_contracted_fma_is_named() {
    let report = against_formula(small(), |_, _, [a, b, c]| floor(a.mul_add(b, c)));
    let (first, [a, b, c]) = (report.first.clone().unwrap(), inputs(&report).try_into().unwrap());
    assert_eq!((first.actual, first.expected), (a.mul_add(b, c).into(), (a * b + c).into()));
    assert_eq!(
        report.hints[0],
        "this is the result with a multiplication and an addition contracted into one FMA, \
         in `x0 * x1 + x2`"
    );
    assert!(!report.to_string().contains("tail"), "{report}");
}

#[test]
fn a_tolerance_lets_it_pass_and_reports_the_error() {
    let grid = small().without_specials().range(1.0..2.0).tolerance(Tolerance::ulps(1));
    let report = against_formula(grid, |_, _, [a, b, c]| a.mul_add(b, c));
    assert!(report.passed() && report.max_ulps == 1, "{report}");
}

#[test]
fn a_wrong_tail_element_is_named() {
    let report = against_formula(small().range(1.0..2.0), |i, len, [a, b, c]| {
        floor(if i + 1 == len && len % 8 != 0 { a * b } else { a * b + c })
    });
    assert_eq!((report.mismatches, &report.first.as_ref().unwrap().index[..]), (1, &[2][..]));
    let hint =
        "with ordinary values, only the tail is wrong: what follows the last whole group of 8";
    assert_eq!(report.hints[0], hint, "{report}");
}

#[test]
fn a_dropped_nan_is_named() {
    let report = against_formula(small(), |_, _, [a, b, c]| (a * b + c).max(-1.0));
    let first = report.first.clone().unwrap();
    assert_eq!(
        (first.actual, first.expected, first.ulps),
        ((-1.0f32).into(), f32::NAN.into(), None)
    );
    assert!(report.hints[0].contains("a NaN dropped"), "{report}");
    assert!(report.hints[0].ends_with("in `(x0 * x1 + x2).maximum(-1.0)`"), "{report}");
    assert!(report.hints[1].ends_with("all with special values"), "{report}");
}

#[test]
fn other_shortcuts_are_named() {
    let hint = |scalar: fn(usize, usize, [f32; 3]) -> f32| {
        let report = small().compare(kernel(scalar), |[a, b, c]| a / b + c + a).unwrap();
        report.hints.join("\n")
    };
    assert!(hint(|_, _, [a, b, c]| a * b.recip() + c + a).contains("the reciprocal, in `x0 / x1`"));
    assert!(hint(|_, _, [a, b, c]| a / b + (c + a)).contains("grouped from the right"));
    let flushed = hint(|_, _, [a, b, c]| a / if b.is_subnormal() { b * 0.0 } else { b } + c + a);
    assert!(flushed.contains("flushed to zero, in `x1`"), "{flushed}");
    assert!(!hint(|_, _, [a, b, c]| a / b - c + a).contains("this is the result"));
}

#[test]
fn special_values_meet_in_every_combination() {
    let mut seen = std::collections::HashSet::new();
    let record = |mut out: ViewMut<f32>, [a, b, c]: [View<f32>; 3]| {
        let triples = a.iter().zip(&b).zip(&c).map(|((a, b), c)| [a, b, c].map(|x| x.to_bits()));
        seen.extend(triples);
        out.assign(a);
    };
    Grid::new().shapes([[4099]]).contiguous().assert(record, |[a, _, _]| a);
    let specials = [0.0, -0.0, 1.0, 1e-45, f32::MIN_POSITIVE, f32::MIN, f32::INFINITY, f32::NAN]
        .map(f32::to_bits);
    for (a, b, c) in specials
        .iter()
        .flat_map(|a| specials.iter().flat_map(move |b| specials.map(|c| (*a, *b, c))))
    {
        assert!(seen.contains(&[a, b, c]));
    }
}

#[test]
fn an_element_that_is_never_written_is_named() {
    let skips_first = |mut out: ViewMut<f32>, [a]: [View<f32>; 1]| {
        out.slice_mut(s![1..]).assign(a.slice(s![1..]));
    };
    let grid = Grid::new().shapes([[4]]);
    let message = panic_of(|| grid.assert(skips_first, |[a]| a));
    assert!(message.contains("at [0]: NaN") && message.contains("never wrote"), "{message}");
}

#[test]
fn ignoring_strides_fails_on_that_layout_alone() {
    let forwards = |mut out: ViewMut<f32>, [a]: [View<f32>; 1]| {
        let is_reversed = out.strides() == [-1] && a.strides() == [-1];
        out.assign(if is_reversed { a.flip(0) } else { a });
    };
    let message = panic_of(|| check::assert_kernel(forwards, |[a]| a));
    assert!(message.starts_with("the kernel, with shape [2], reversed layout"), "{message}");
    assert!(message.ends_with("all with reversed layout"), "{message}");
}

#[test]
#[allow(unsafe_code)]
fn a_write_past_the_end_is_named() {
    let overruns = |mut out: ViewMut<f32>, [a]: [View<f32>; 1]| {
        out.assign(a);
        // SAFETY: the grid's destinations lie inside a larger tensor that nothing else uses.
        unsafe { out.as_mut_ptr().add(out.len()).write(0.0) };
    };
    for shape in [&[5][..], &[2, 3], &[], &[0], &[2, 0], &[0, 2], &[2, 0, 3]] {
        let report = small().shapes([shape]).contiguous().compare(overruns, |[a]| a).unwrap();
        assert!(
            report.mismatches == 1 && report.hints[0].contains("outside its destination"),
            "{shape:?}: {report}"
        );
    }
}

#[test]
fn a_grid_that_cannot_be_run_is_an_error() {
    let refusal = |grid: Grid| {
        grid.compare(kernel(|_, _, [a]: [f32; 1]| a), |[a]| a).unwrap_err().to_string()
    };
    assert_eq!(refusal(small().range(1.0..f64::NAN)), "cannot draw values from the range 1.0..NaN");
    assert_eq!(refusal(small().shapes([[1]; 0])), "a grid with no shapes would check nothing");
    assert_eq!(refusal(small().shapes([[1; 9]])), "rank 9 is more than the limit of 8");
    // It has no elements, but the margins around it have.
    assert!(refusal(small().shapes([[0, 1 << 56]])).contains("cannot allocate"));
}
