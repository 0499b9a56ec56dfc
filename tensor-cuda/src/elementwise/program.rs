//! The two sources of an expression's kernels, behind one face.

use crate::Cuda;
use crate::launch::{Entry, too_many_operands};
use std::sync::Arc;
use tensor_core::engine::capture::Capture;
use tensor_core::engine::trace::Binding;
use tensor_core::{Error, Result};
use tensor_ir::Formula;
use tensor_ir::formula::{Input, Source};
use tensor_ir::ptx::elementwise::{self, CONTIGUOUS, Interface, Pattern, Strided, Width};

pub enum Program<'a> {
    /// Each entry is written when it is first needed, for the very rank that needs it.
    Traced(&'a Formula),
    /// The macro's module, which has a few entries of fixed ranks.
    Written(&'static str, Arc<Interface>),
}

impl<'a> Program<'a> {
    pub fn new(gpu: &Cuda, capture: &'a Capture, text: Option<&'static str>) -> Result<Self> {
        let Some(text) = text else { return Ok(Self::Traced(&capture.formula)) };
        let misfit =
            || Error::device("the operands do not fit the PTX that `tensor!` made for them");
        let parse = || Interface::parse(text).ok_or_else(misfit);
        let interface = gpu.shared.cache.interfaces.get((text.as_ptr(), text.len()), parse)?;

        let Formula { inputs, outputs, .. } = &capture.formula;
        let accepts = |(declared, given): (&Input, &Input)| {
            declared.dtype == given.dtype
                && [given.source, Source::Either].contains(&declared.source)
        };
        let fits = interface.inputs.len() == inputs.len()
            && interface.inputs.iter().zip(inputs).all(accepts)
            && interface.outputs.iter().eq(outputs.iter().map(|output| &output.dtype));
        if fits { Ok(Self::Written(text, interface)) } else { Err(misfit()) }
    }

    pub fn width(&self) -> Width {
        match self {
            Self::Traced(formula) => Width::of(formula),
            Self::Written(_, interface) => interface.width,
        }
    }

    /// Its inputs as its kernels declare them, each with its operand.
    pub fn inputs<'n>(&self, capture: &Capture<'n>) -> impl Iterator<Item = (Input, Binding<'n>)> {
        let inputs = match self {
            Self::Traced(formula) => &formula.inputs,
            Self::Written(_, interface) => &interface.inputs,
        };
        inputs.iter().copied().zip(capture.bindings.iter().copied())
    }

    /// The entry that best stands in for `wanted`. It may have a higher rank, or a lower one.
    pub fn nearest(&self, wanted: Strided) -> Result<Strided> {
        let found = match self {
            Self::Traced(formula) => wanted.within_limit(&formula.inputs, formula.outputs.len()),
            Self::Written(_, interface) => (interface.entries())
                .filter(|entry| [wanted.pattern, Pattern::Elements].contains(&entry.pattern))
                .filter(|entry| entry.wide || !wanted.wide)
                .min_by_key(|entry| wanted.rank.saturating_sub(entry.rank)),
        };
        found.ok_or_else(too_many_operands)
    }

    /// Compiles the contiguous entry, or a strided one that [`nearest`](Self::nearest) gave.
    pub fn entry<'g>(&self, gpu: &'g Cuda, strided: Option<Strided>) -> Result<Entry<'g>> {
        let name = strided.map_or(CONTIGUOUS, Strided::name);
        match *self {
            Self::Traced(formula) => gpu.kernel(name, (formula, strided), |k| match strided {
                Some(strided) => strided.build(k, formula),
                None => elementwise::contiguous(k, formula),
            }),
            Self::Written(text, _) => gpu.module(name, (text.as_ptr(), text.len()), || {
                elementwise::extract(text, name).expect("a module has the entries of its interface")
            }),
        }
    }
}
