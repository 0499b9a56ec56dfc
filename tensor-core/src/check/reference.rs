//! What a formula should give: its unfused evaluation, on one CPU thread, from copies of its
//! operands. It also explains a result that differs.
#![allow(unsafe_code)]

use super::buffer::{Buffer, element};
use super::{Report, Tolerance, Value, faults, print};
use crate::engine::job::{Operands, PerOperand, check_shapes};
use crate::engine::layout::Layout;
use crate::engine::raw::RawView;
use crate::engine::trace::Trace;
use crate::engine::unfused::{Program, Temporary};
use crate::{Cpu, DType, Device, Isa, Node, Result, with_isa, with_threads};
use tensor_ir::formula::StepId;

/// Where the results of a node go.
#[derive(Clone, Copy)]
pub(super) enum Results<'a, D> {
    /// Into a new tensor of this type.
    New(DType),
    /// Into destinations, which are readable on the device.
    Existing(&'a [&'a RawView], &'a D),
}

pub(super) struct Reference<'n> {
    pub program: Program<'n, Cpu>,
    /// For each step, the tensor that it reads.
    pub sources: Vec<Option<Buffer>>,
    /// Each output before the run.
    pub before: Vec<Buffer>,
    /// Each output after it.
    pub after: Vec<Buffer>,
    pub isa: Isa,
    is_block: bool,
}

impl<'n> Reference<'n> {
    /// Checks `node`, which stores its results, as running it would, and evaluates it with `isa`.
    /// It also gives the device of its tensors.
    pub fn of<N: Node, D: Device>(
        node: &'n N,
        results: Results<'n, D>,
        isa: Isa,
    ) -> Result<(Self, &'n D)> {
        let mut inputs = PerOperand::new();
        let (blank, pending);
        let (outputs, device) = match results {
            Results::New(dtype) => {
                blank = RawView { ptr: std::ptr::null_mut(), layout: Layout::scalar(), dtype };
                pending = [&blank];
                (&pending[..], None)
            }
            Results::Existing(outputs, device) => (outputs, Some(device)),
        };
        let device = Operands::collect(node, &mut inputs, device, outputs)?.device;
        let program = Program::of(node, &Cpu);
        Ok((Self::evaluate(program, &inputs, results, device, isa)?, device))
    }

    fn evaluate<D: Device>(
        program: Program<'n, Cpu>,
        inputs: &[&RawView],
        results: Results<'_, D>,
        device: &D,
        isa: Isa,
    ) -> Result<Self> {
        // SAFETY: it is given only the node's tensors and its destinations, all on `device`.
        let fetch = |view: &RawView| unsafe { Buffer::fetch(view, device) };
        let (before, outputs) = match results {
            Results::New(dtype) => {
                let layout = Layout::broadcast(inputs.iter().map(|input| &input.layout), dtype)?;
                (vec![Buffer::zeros(layout, dtype, &Cpu)?], &[][..])
            }
            Results::Existing(outputs, _) => {
                check_shapes(inputs, outputs)?;
                (outputs.iter().map(|output| fetch(output)).collect::<Result<_>>()?, outputs)
            }
        };
        let sources = program.sources(outputs);
        let sources = sources.iter().map(|source| source.as_ref().map(fetch).transpose());
        let sources = sources.collect::<Result<_>>()?;
        let is_block = !outputs.is_empty();
        let mut reference = Self { program, sources, before, after: Vec::new(), isa, is_block };
        reference.after = reference.run(&reference.sources, reference.shape(), &mut |_, _| None)?;
        Ok(reference)
    }

    /// Prints its one output as a value, not as an assignment.
    pub fn into_expression(self) -> Self {
        Self { is_block: false, ..self }
    }

    pub fn trace(&self) -> &Trace<'n> {
        &self.program.trace
    }

    pub fn shape(&self) -> &[usize] {
        self.before[0].raw().shape()
    }

    /// Runs the program. `visit` sees the values of each step, and may give one to replace them.
    #[inline]
    fn run(
        &self,
        sources: &[Option<Buffer>],
        shape: &[usize],
        visit: &mut dyn FnMut(StepId, &RawView) -> Option<Buffer>,
    ) -> Result<Vec<Buffer>> {
        let sources: Vec<_> = sources.iter().map(|source| Some(*source.as_ref()?.raw())).collect();
        let mut replacements = Vec::new();
        let mut visit = |step, values: &mut Temporary<Cpu>| {
            if let Some(replacement) = visit(step, values.raw()) {
                *values = Temporary::Operand(*replacement.raw());
                replacements.push(replacement);
            }
        };
        // SAFETY: sources and replacements are host buffers that outlive the run.
        let run = || unsafe { self.program.run(&sources, shape, &mut visit) };
        let outputs = with_isa(self.isa, || with_threads(1, run))?;
        // SAFETY: the run wrote every element.
        Ok(outputs.into_iter().map(|output| unsafe { Buffer::from_owned(output) }).collect())
    }

    /// The value at `index` of each step that is needed.
    #[inline]
    pub fn steps_at(&self, index: &[usize]) -> Result<Vec<Option<Value>>> {
        let mut values = vec![None; self.sources.len()];
        self.run(&self.sources, self.shape(), &mut |step, view| {
            // SAFETY: a step's values are on the host while it is visited.
            values[step] = Some(unsafe { element(view, index) });
            None
        })?;
        Ok(values)
    }

    /// The element of `output` at `index`, if `distort` may change the value of each step. It is
    /// given the values so far, that step's own included.
    #[inline]
    pub fn replay(
        &self,
        output: usize,
        index: &[usize],
        distort: impl Fn(StepId, &[Option<Value>]) -> Option<Value>,
    ) -> Result<Value> {
        let narrow = |source: &Option<Buffer>| source.as_ref().map(|all| Buffer::of(all.at(index)));
        let sources = self.sources.iter().map(|source| narrow(source).transpose());
        let mut values = vec![None; self.sources.len()];
        let outputs = self.run(&sources.collect::<Result<Vec<_>>>()?, &[], &mut |step, view| {
            // SAFETY: a step's values are on the host while it is visited.
            values[step] = Some(unsafe { element(view, &[]) });
            let distorted = distort(step, &values)?;
            values[step] = Some(distorted);
            Buffer::of(distorted).ok()
        })?;
        Ok(outputs[output].at(&[]))
    }

    /// Compares `actual` with an output.
    #[inline]
    pub fn measure(&self, output: usize, actual: &Buffer, tolerance: Tolerance) -> Report {
        actual.measure(&self.after[output], tolerance)
    }

    /// Adds the formula to the report on an output and, if it failed, the inputs and any hints.
    #[inline]
    pub fn explain(&self, output: usize, report: &mut Report) -> Result<()> {
        let trace = self.trace();
        report.formula = Some(match self.is_block {
            true => print::block(trace),
            false => print::value(trace, trace.formula.outputs[0].value),
        });
        if let Some(first) = &report.first {
            let input = |(step, source): (StepId, &Option<Buffer>)| {
                Some((print::name(trace, step)?, source.as_ref()?.at(&first.index)))
            };
            report.inputs = self.sources.iter().enumerate().filter_map(input).collect();
            report.hints.extend(faults::diagnose(self, output, report)?);
        }
        Ok(())
    }
}
