//! Checks the fused evaluations of a formula against its unfused one.
#![allow(unsafe_code)]

use super::buffer::Buffer;
use super::reference::{Reference, Results};
use super::staged::{Probe, Staged};
use super::{Divergence, Report, Tolerance, print};
use crate::engine::job::{Destination, Job, MAX_OUTPUTS, Operands, PerOperand};
use crate::engine::layout::Layout;
use crate::engine::nodes::Store;
use crate::engine::or_panic;
use crate::engine::raw::RawView;
use crate::{Cpu, Device, Expression, Isa, Node, Result, with_isa, with_threads};
use std::marker::PhantomData;
use tensor_ir::Type;
use tensor_ir::formula::Step;

/// Asserts that an expression, fused on its own device, has the bits of its unfused evaluation.
///
/// # Panics
/// With the [`Report`] or the error of [`compare_fused`], at the caller's line.
#[track_caller]
pub fn assert_fused_eq<X: Expression>(expression: X) {
    const { X::Node::FACTS.assert_closed() };
    or_panic(compare_fused(expression)).assert();
}

/// Compares an expression, fused on its own device, with its unfused evaluation on the CPU.
///
/// The errors are those of [`try_eval`](Expression::try_eval).
pub fn compare_fused<X: Expression>(expression: X) -> Result<Report> {
    const { X::Node::FACTS.assert_closed() };
    let node = Store::<X::Elem, _, 0>(expression.into_node(), PhantomData);
    let results = Results::<X::Device>::New(X::Elem::DTYPE);
    let (reference, device) = Reference::of(&node, results, Isa::current())?;
    trial(&reference, &format!("on {device:?}"), device, &at_home(&node, device))
}

/// Asserts that an expression has the bits of its unfused evaluation on its own device, and on the
/// CPU with every instruction set and several thread counts. It is `Checker::new().assert(..)`.
#[track_caller]
pub fn assert_same_everywhere<X: Expression>(expression: X) {
    const { X::Node::FACTS.assert_closed() };
    Checker::new().assert(expression);
}

/// Checks that an expression or a `tensor!` block gives the same bits however it is run.
///
/// The reference is its unfused evaluation, in portable code on one thread. Against that it runs
/// the fused loop with every instruction set that the processor has and each thread count, on the
/// device of its tensors, and on one more if it is given. Copies keep the operands' strides.
///
/// ```
/// use tensor_core::{check::Checker, prelude::*};
///
/// let x = Tensor::<f32>::iota(100);
/// Checker::new().threads([1, 5]).assert(&x * 0.1 + 0.3);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Checker<E = Cpu> {
    threads: Vec<usize>,
    device: Option<E>,
}

impl Default for Checker {
    fn default() -> Self {
        Self { threads: vec![1, 2, 7], device: None }
    }
}

impl Checker {
    /// Every instruction set, with 1, 2 and 7 threads.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<E: Device> Checker<E> {
    /// Replaces the thread counts; none stands for the current one. Work of a few microseconds is
    /// never shared, so only operands of some 100,000 elements put the counts to the test.
    pub fn threads(self, counts: impl IntoIterator<Item = usize>) -> Self {
        Self { threads: counts.into_iter().collect(), ..self }
    }

    /// Runs on `device` too, with copies of the operands.
    pub fn device<F: Device>(self, device: &F) -> Checker<F> {
        Checker { threads: self.threads, device: Some(device.clone()) }
    }

    /// The report on the first evaluation of `expression` that differs, or else one that passed.
    ///
    /// The errors are those of [`try_eval`](Expression::try_eval).
    pub fn compare<X: Expression>(&self, expression: X) -> Result<Report> {
        const { X::Node::FACTS.assert_closed() };
        let node = Store::<X::Elem, _, 0>(expression.into_node(), PhantomData);
        self.sweep(&node, Results::<X::Device>::New(X::Elem::DTYPE))
    }

    /// Asserts that every evaluation of `expression` has the same bits.
    ///
    /// # Panics
    /// With the report or the error of [`compare`](Self::compare), at the caller's line.
    #[track_caller]
    pub fn assert<X: Expression>(&self, expression: X) {
        const { X::Node::FACTS.assert_closed() };
        or_panic(self.compare(expression)).assert();
    }

    /// Takes the place of `job::assign` in the expansion of a block, and writes nothing.
    #[doc(hidden)]
    pub fn assign<D: Device, N: Node, const OUTPUTS: usize>(
        &self,
        destinations: [Destination<'_, D>; OUTPUTS],
        node: &N,
    ) -> Result<Report> {
        let (device, outputs) = Destination::open(destinations)?;
        self.sweep(node, Results::Existing(&outputs, device))
    }

    fn sweep<N: Node, D: Device>(&self, node: &N, results: Results<'_, D>) -> Result<Report> {
        let (reference, home) = Reference::of(node, results, Isa::Portable)?;
        let mut outcome = Outcome::default();
        let as_written = at_home(node, home);
        let on_cpu = |place: &str| match const { D::IS_HOST } {
            true => trial(&reference, place, home, &as_written),
            false => trial(&reference, place, &Cpu, &away(node, &Cpu)),
        };
        outcome.add_cpu(&self.threads, &on_cpu)?;
        if !D::IS_HOST {
            outcome.add(&format!("on {home:?}"), &|place| {
                trial(&reference, place, home, &as_written)
            })?;
        }
        if let Some(device) = &self.device {
            let place = format!("on {device:?}");
            outcome.add(&place, &|place| trial(&reference, place, device, &away(node, device)))?;
        }
        Ok(outcome.finish())
    }
}

/// The trials so far. None runs after one has failed.
#[derive(Default)]
struct Outcome {
    last: Option<Report>,
    passed: Vec<String>,
}

impl Outcome {
    fn add(&mut self, place: &str, trial: &dyn Fn(&str) -> Result<Report>) -> Result<()> {
        if self.last.as_ref().is_none_or(Report::passed) && self.last.insert(trial(place)?).passed()
        {
            self.passed.push(place.into());
        }
        Ok(())
    }

    fn add_cpu(&mut self, counts: &[usize], trial: &dyn Fn(&str) -> Result<Report>) -> Result<()> {
        for isa in Isa::available() {
            for &count in if counts.is_empty() { &[0] } else { counts } {
                let count = if count == 0 { crate::threads() } else { count };
                let place =
                    format!("with {isa} on {count} thread{}", if count == 1 { "" } else { "s" });
                with_isa(isa, || with_threads(count, || self.add(&place, trial)))?;
            }
        }
        Ok(())
    }

    fn finish(self) -> Report {
        let mut report = self.last.expect("every processor runs portable code");
        if report.passed() {
            report.subject = Some(format!("fused in {} ways, against unfused", self.passed.len()));
        } else if !self.passed.is_empty() {
            report.hints.push(format!("it matches {}", self.passed.join(", ")));
        }
        report
    }
}

/// Runs a fused loop, given a copy of the tensor for each of its loads, its outputs and a probe.
trait Launch: Fn(&[RawView], &[&RawView], Option<Probe>) -> Result<()> {}

impl<F: Fn(&[RawView], &[&RawView], Option<Probe>) -> Result<()>> Launch for F {}

/// Unless it is probed, this is the very kernel that the user runs, on the user's tensors.
fn at_home<N: Node, D: Device>(node: &N, device: &D) -> impl Launch {
    move |loads: &[RawView], outputs: &[&RawView], probe: Option<Probe>| match probe {
        None => launch(node, device, outputs),
        Some(_) => away(node, device)(loads, outputs, probe),
    }
}

fn away<N: Node, D: Device>(node: &N, device: &D) -> impl Launch {
    move |loads: &[RawView], outputs: &[&RawView], probe| {
        launch(&Staged { node, loads, device, probe }, device, outputs)
    }
}

fn launch<N: Node, D: Device>(node: &N, device: &D, outputs: &[&RawView]) -> Result<()> {
    let mut inputs = PerOperand::new();
    let reads_old = Operands::collect(node, &mut inputs, Some(device), outputs)?.reads_old;
    // SAFETY: only `trial` gets here. Its outputs are new buffers on `device`, with the layouts of
    // destinations; the reference checked the shapes, which are not empty, and `collect` the types.
    unsafe { device.map(node, &Job { inputs: &inputs, outputs, reads_old }) }
}

/// Runs one fused evaluation, and reports on the first output that differs.
fn trial<D: Device>(
    reference: &Reference,
    place: &str,
    device: &D,
    launch: &dyn Launch,
) -> Result<Report> {
    let subject = format!("fused {place}, against unfused");
    let exact = Tolerance::exact();
    let mut report = Report::clean(reference.after[0].raw().dtype, reference.shape(), exact);
    let mut output = 0;
    if !reference.shape().contains(&0) {
        let stage = Stage::new(reference, device, launch)?;
        let results = stage.run(None)?;
        let mut reports =
            results.iter().enumerate().map(|(k, got)| (k, reference.measure(k, got, exact)));
        (output, report) = reports.find(|(_, report)| !report.passed()).unwrap_or((0, report));
        stage.locate(&mut report)?;
    }
    let is_one_of_many = reference.after.len() > 1 && !report.passed();
    report.subject = Some(if is_one_of_many { format!("y{output}, {subject}") } else { subject });
    reference.explain(output, &mut report)?;
    Ok(report)
}

/// The operands of a reference on some device, and how to run its node there.
struct Stage<'a, D: Device> {
    reference: &'a Reference<'a>,
    sources: Vec<Option<Buffer<D>>>,
    device: &'a D,
    launch: &'a dyn Launch,
}

impl<'a, D: Device> Stage<'a, D> {
    fn new(reference: &'a Reference, device: &'a D, launch: &'a dyn Launch) -> Result<Self> {
        let copy = |source: &Option<Buffer>| source.as_ref().map(|host| host.to_device(device));
        let sources = reference.sources.iter().map(|source| copy(source).transpose());
        Ok(Self { reference, sources: sources.collect::<Result<_>>()?, device, launch })
    }

    /// The outputs, and after them the values of the call at position `probed`.
    fn run(&self, probed: Option<usize>) -> Result<Vec<Buffer>> {
        let Reference { program, before, .. } = self.reference;
        let outputs = before.iter().map(|output| output.to_device(self.device));
        let mut outputs = outputs.collect::<Result<Vec<_>>>()?;
        if let Some(call) = probed {
            let dtype = program.trace.formula.dtype(program.calls[call]).compute();
            let layout = Layout::row_major(self.reference.shape(), dtype)?;
            outputs.push(Buffer::zeros(layout, dtype, self.device)?);
        }
        let loads = program.calls.iter().filter_map(|&step| self.sources[step].as_ref());
        (self.launch)(
            &loads.map(|load| *load.raw()).collect::<Vec<_>>(),
            &outputs.iter().map(Buffer::raw).collect::<Vec<_>>(),
            probed.map(|call| Probe { call, output: before.len() }),
        )?;
        outputs.iter().map(Buffer::to_host).collect()
    }

    /// Reruns the fused loop with each node exposed in turn, until one differs at the first
    /// mismatch.
    fn locate(&self, report: &mut Report) -> Result<()> {
        let Reference { program, before, .. } = self.reference;
        let Some(first) = report.first.as_ref().filter(|_| before.len() < MAX_OUTPUTS) else {
            return Ok(());
        };
        let steps = self.reference.steps_at(&first.index)?;
        for (call, &step) in program.calls.iter().enumerate() {
            let Some(expected) = steps[step] else { continue };
            let actual = self.run(Some(call))?[before.len()].at(&first.index);
            if actual != expected {
                let formula = print::value(&program.trace, step);
                report.divergence = Some(Divergence { formula, actual, expected });
                return Ok(());
            }
        }
        let hint =
            "no node differs when the loop is run again: look for a `map` closure that keeps state";
        let calls_host = |step: &Step| matches!(step, Step::Host { .. });
        report.hints.push(match program.trace.formula.steps.iter().any(calls_host) {
            true => hint.into(),
            false => "no node differs when the loop is run again with each one exposed".into(),
        });
        Ok(())
    }
}
