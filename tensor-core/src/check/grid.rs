//! Checks a hand-written kernel against an expression.
#![allow(unsafe_code)]

use super::arguments::{Bind, Placeholder};
use super::buffer::Buffer;
use super::cases::{self, Arrangement, Case, Values};
use super::reference::{Reference, Results};
use super::{Placement, Report, Tolerance, Value};
use crate::engine::layout::{Layout, unravel};
use crate::engine::nodes::{Argument, Store};
use crate::engine::or_panic;
use crate::engine::scope::Token;
use crate::{
    Cpu, DType, Device, Element, Error, Expr, Expression, Isa, Result, Tensor, View, ViewMut,
};
use std::marker::PhantomData;
use std::ops::Range;

/// Asserts that `kernel` gives the bits of `formula` on the whole of the default [`Grid`]. It is
/// `Grid::new().assert(..)`.
#[track_caller]
pub fn assert_kernel<T: Element, X: Expression<Device = Cpu>, const INPUTS: usize>(
    kernel: impl FnMut(ViewMut<'_, X::Elem>, [View<'_, T>; INPUTS]),
    formula: impl FnOnce([Placeholder<T>; INPUTS]) -> X,
) {
    Grid::new().assert(kernel, formula);
}

/// Shapes, layouts and values on which to check a hand-written kernel against an expression.
///
/// The kernel gets a destination and its inputs, all of one shape. It must write every element of
/// the destination and nothing around it. The formula gets a [`Placeholder`] for each input, and
/// is evaluated unfused on the CPU. The cases are the same in every run.
///
/// ```
/// use tensor_core::{check::Grid, prelude::*};
///
/// fn add(mut sum: ViewMut<f32>, [a, b]: [View<f32>; 2]) {
///     let sum = sum.as_slice_mut().unwrap();
///     for (sum, (a, b)) in sum.iter_mut().zip(a.iter().zip(&b)) {
///         *sum = a + b;
///     }
/// }
/// Grid::new().contiguous().assert(add, |[a, b]| a + b);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Grid<D = Cpu> {
    settings: Settings,
    device: D,
}

#[derive(Clone, Debug)]
struct Settings {
    shapes: Vec<Vec<usize>>,
    is_strided: bool,
    has_specials: bool,
    range: Option<Range<f64>>,
    tolerance: Tolerance,
}

impl Default for Grid {
    fn default() -> Self {
        let settings = Settings {
            shapes: cases::SHAPES.iter().map(|shape| shape.to_vec()).collect(),
            is_strided: true,
            has_specials: true,
            range: None,
            tolerance: Tolerance::exact(),
        };
        Self { settings, device: Cpu }
    }
}

impl Grid {
    /// The whole grid, with no tolerance:
    ///
    /// - empty shapes, ranks 0 to 3, and lengths on both sides of every register width;
    /// - contiguous, offset, reversed, stepped, padded, transposed, broadcast and mixed layouts;
    /// - ordinary values, and then both zeros, ±1, subnormals, the extremes, infinities and NaN, in
    ///   every combination for up to three inputs.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<D: Device> Grid<D> {
    /// Replaces the shapes. The first failure is reported, so put small ones first.
    pub fn shapes(mut self, shapes: impl IntoIterator<Item = impl AsRef<[usize]>>) -> Self {
        self.settings.shapes = shapes.into_iter().map(|shape| shape.as_ref().to_vec()).collect();
        self
    }

    /// Keeps to row-major operands, for a kernel that takes slices. Their alignment still varies.
    pub fn contiguous(mut self) -> Self {
        self.settings.is_strided = false;
        self
    }

    /// Leaves out the special values.
    pub fn without_specials(mut self) -> Self {
        self.settings.has_specials = false;
        self
    }

    /// Draws the ordinary values from `range`. By default floats are within ±4, `i32` and `i64`
    /// within ±1000, and `u8` is anything.
    pub fn range(mut self, range: Range<f64>) -> Self {
        self.settings.range = Some(range);
        self
    }

    /// Lets the kernel differ by `tolerance`.
    pub fn tolerance(mut self, tolerance: Tolerance) -> Self {
        self.settings.tolerance = tolerance;
        self
    }

    /// Gives the kernel its operands on `device`.
    pub fn device<E: Device>(self, device: &E) -> Grid<E> {
        Grid { settings: self.settings, device: device.clone() }
    }

    /// Asserts that `kernel` gives what `formula` does, in every case.
    ///
    /// # Panics
    /// With the report or the error of [`compare`](Self::compare), at the caller's line.
    #[track_caller]
    pub fn assert<T: Element, X: Expression<Device = Cpu>, const INPUTS: usize>(
        &self,
        kernel: impl FnMut(ViewMut<'_, X::Elem, D>, [View<'_, T, D>; INPUTS]),
        formula: impl FnOnce([Placeholder<T>; INPUTS]) -> X,
    ) {
        or_panic(self.compare(kernel, formula)).assert();
    }

    /// Runs every case. It reports on the first that fails, with what the failures have in common;
    /// or else on the one with the greatest error.
    ///
    /// No shapes, a shape that is too large and a range that is empty or not finite are errors.
    /// If the kernel panics, so does this, and it prints the case.
    pub fn compare<T: Element, X: Expression<Device = Cpu>, const INPUTS: usize>(
        &self,
        mut kernel: impl FnMut(ViewMut<'_, X::Elem, D>, [View<'_, T, D>; INPUTS]),
        formula: impl FnOnce([Placeholder<T>; INPUTS]) -> X,
    ) -> Result<Report> {
        let tokens: [Token; INPUTS] = std::array::from_fn(|_| Token::fresh());
        let body = formula(tokens.map(|token| Expr::from_node(Argument(token)))).into_node();
        self.settings.sweep(&mut |case, seed, explain| {
            let inputs = self.inputs::<T>(case, seed, INPUTS)?;
            let views = std::array::from_fn(|k| inputs[k].view(&inputs[k].host, case));
            let node = Store::<X::Elem, _, 0>(Bind { tokens, views, body }, PhantomData);
            // The formula may not mention a tensor at all, so a destination gives it its shape.
            let blank = Tensor::<X::Elem>::try_zeros(case.shape)?;
            let outputs = [blank.raw()];
            let results = Results::Existing(&outputs, &Cpu);
            let reference = Reference::of(&node, results, Isa::current())?.0.into_expression();
            let views = std::array::from_fn(|k| inputs[k].view(&inputs[k].placed, case));
            self.try_case(case, &reference, explain, &mut |output| kernel(output, views))
        })
    }

    fn inputs<T: Element>(&self, case: Case, seed: u64, count: usize) -> Result<Vec<Input<T, D>>> {
        let input = |input| {
            let placement = case.arrangement.place(case.shape, input + 1, count);
            let value = case.values.source(T::DTYPE, self.settings.range.as_ref(), input, seed);
            let host = placement.try_base(|position| T::from_word(value(position).word))?;
            Ok(Input { placed: host.to_device(&self.device)?, host, placement })
        };
        (0..count).map(input).collect()
    }

    fn try_case<U: Element>(
        &self,
        case: Case,
        reference: &Reference,
        explain: bool,
        kernel: &mut dyn FnMut(ViewMut<'_, U, D>),
    ) -> Result<Report> {
        let placement = case.arrangement.place(case.shape, 0, 0);
        // Not a NaN, which would match any other that is written over it.
        let margin = U::from_word(Value::nearest(U::DTYPE, 93.7).word);
        let mut before = placement.try_base(|_| margin)?;
        let mut inside = destination(&placement, &mut before, case);
        for position in 0..case.len() {
            let index = unravel(position, case.shape);
            inside[&index] = U::from_word(bait(reference.after[0].at(&index)).word);
        }

        let mut after = before.to_device(&self.device)?;
        let announcement = OnPanic(case);
        kernel(destination(&placement, &mut after, case));
        drop(announcement);
        let mut after = after.to_host()?;

        // SAFETY: the view borrows a tensor on the host.
        let result =
            unsafe { Buffer::fetch(destination(&placement, &mut after, case).raw(), &Cpu)? };
        let mut report = reference.measure(0, &result, self.settings.tolerance);
        if let Some(first) = &report.first
            && first.actual.word == bait(first.expected).word
            && U::DTYPE != DType::Bool
        {
            report.hints.push("the kernel never wrote this element".into());
        }
        placement.view_mut(&mut after).try_assign(placement.view(&before))?;
        let pairs = after.iter().zip(&before).map(|(a, b)| (a.to_word(), b.to_word()));
        let mut around = Report::measure(U::DTYPE, before.shape(), pairs, Tolerance::exact());
        if !around.passed() {
            let hint = format!("the kernel wrote outside its destination, which is {placement:?}");
            around.hints.push(hint);
            return Ok(around);
        }
        if explain || report.passed() {
            reference.explain(0, &mut report)?;
        }
        Ok(report)
    }
}

impl Settings {
    #[inline]
    fn cases(&self) -> Result<Vec<Case<'_>>> {
        if let Some(range) = &self.range
            && !(range.start < range.end && range.start.is_finite() && range.end.is_finite())
        {
            return Err(Error::Argument(format!("cannot draw values from the range {range:?}")));
        }
        if self.shapes.is_empty() {
            return Err(Error::Argument("a grid with no shapes would check nothing".into()));
        }
        let strided = if self.is_strided { Arrangement::STRIDED } else { &[] };
        let kinds = &[Values::Ordinary, Values::Special][..1 + usize::from(self.has_specials)];
        let mut cases = Vec::new();
        for shape in &self.shapes {
            // It refuses what no tensor can be, before sizes are worked out from it.
            Layout::row_major(shape, DType::F64)?;
        }
        for &values in kinds {
            for shape in &self.shapes {
                let arrangements = Arrangement::CONTIGUOUS.iter().chain(strided);
                let suited = arrangements.filter(|arrangement| arrangement.suits(shape.len()));
                cases.extend(suited.map(|&arrangement| Case { shape, arrangement, values }));
            }
        }
        Ok(cases)
    }

    /// `run` gets a case, a seed, and whether to explain a failure.
    #[inline]
    fn sweep(&self, run: &mut dyn FnMut(Case, u64, bool) -> Result<Report>) -> Result<Report> {
        let (mut kept, mut outcomes) = (None::<Report>, Vec::new());
        for (seed, case) in self.cases()?.into_iter().enumerate() {
            let is_clean = kept.as_ref().is_none_or(Report::passed);
            let mut report = run(case, seed as u64, is_clean)?;
            let position = |index: &[usize]| {
                index.iter().zip(&report.shape).fold(0, |position, (i, len)| position * len + i)
            };
            // A write outside the destination has no position in it.
            let is_inside = report.shape == case.shape;
            let failure = report.first.as_ref();
            outcomes.push((
                case,
                failure.map(|first| if is_inside { position(&first.index) } else { 0 }),
            ));
            let is_worse = kept.as_ref().is_none_or(|kept| kept.max_ulps <= report.max_ulps);
            if is_clean && (is_worse || !report.passed()) {
                report.subject = Some(format!("the kernel, with {}", case.describe()));
                kept = Some(report);
            }
        }
        let mut report = kept.expect("every shape has a case");
        if report.passed() {
            report.subject = Some(format!("the kernel, in the worst of {} cases", outcomes.len()));
        } else {
            report.hints.extend(cases::patterns(&outcomes));
        }
        Ok(report)
    }
}

/// One input of a case, on the host and on the kernel's device.
struct Input<T, D: Device> {
    placement: Placement,
    host: Tensor<T>,
    placed: Tensor<T, D>,
}

impl<T: Element, D: Device> Input<T, D> {
    fn view<'a, E: Device>(&self, base: &'a Tensor<T, E>, case: Case) -> View<'a, T, E> {
        let view = self.placement.view(base);
        if case.shape.is_empty() { view.slice_axis(0, 0) } else { view.broadcast_to(case.shape) }
    }
}

/// The view that a kernel writes, of the case's own rank.
fn destination<'a, T: Element, D: Device>(
    placement: &Placement,
    base: &'a mut Tensor<T, D>,
    case: Case,
) -> ViewMut<'a, T, D> {
    let view = placement.view_mut(base);
    if case.shape.is_empty() { view.into_slice_axis_mut(0, 0) } else { view }
}

/// What the destination holds where `expected` belongs: a value that no tolerance mistakes for it,
/// and that a kernel is unlikely to compute.
fn bait(expected: Value) -> Value {
    let Value { dtype, word } = expected;
    match dtype {
        _ if expected.is_nan() => Value::nearest(dtype, -12345.678),
        _ if expected.is_float() => {
            Value { dtype, word: Value::nearest(dtype, f64::NAN).word | 0x15 }
        }
        DType::Bool => Value { dtype, word: word ^ 1 },
        _ => Value { dtype, word: word ^ (0xa5a5_a5a5_a5a5_a5a5 >> (64 - 8 * dtype.size())) },
    }
}

/// Names the case if the kernel panics.
struct OnPanic<'a>(Case<'a>);

impl Drop for OnPanic<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the kernel panicked with {}", self.0.describe());
        }
    }
}
