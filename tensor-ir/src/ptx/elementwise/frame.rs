//! What all entries share: their first parameters, and the order of loads, computing and stores.

use crate::Formula;
use crate::formula::Step;
use crate::ptx::{Kernel, Operand, Pointer, Ty, Value};

/// A formula's parameters. Its *tensors* are the inputs that have an address, then the outputs.
pub struct Frame<'k> {
    kernel: &'k Kernel,
    formula: &'k Formula,
    inputs: Vec<Operand<'k>>,
    outputs: Vec<Pointer<'k>>,
    /// The address of each tensor, and the bytes in one of its elements.
    pub tensors: Vec<(Value<'k>, usize)>,
}

impl<'k> Frame<'k> {
    pub fn declare(kernel: &'k Kernel, formula: &'k Formula) -> Self {
        let (mut inputs, mut outputs, mut tensors) = (Vec::new(), Vec::new(), Vec::new());
        for &input in &formula.inputs {
            let (operand, address) = kernel.operand(input);
            inputs.push(operand);
            tensors.extend(address.map(|address| (address, input.dtype.size())));
        }
        for output in &formula.outputs {
            let address = kernel.param("output", Ty::U64);
            outputs.push(kernel.global(address, output.dtype));
            tensors.push((address, output.dtype.size()));
        }
        Self { kernel, formula, inputs, outputs, tensors }
    }

    /// The position of the first output among the tensors.
    pub fn first_output(&self) -> usize {
        self.tensors.len() - self.outputs.len()
    }

    /// Computes `count` elements. `load` and `store` are given a tensor's position and address.
    ///
    /// All loads come first, so that they are in flight together. `arrange` then sees each
    /// tensor's elements.
    pub fn run(
        &self,
        count: usize,
        load: impl Fn(usize, Pointer<'k>) -> Vec<Value<'k>>,
        arrange: impl Fn(usize, Vec<Value<'k>>) -> Vec<Value<'k>>,
        store: impl Fn(usize, Pointer<'k>, &[Value<'k>]),
    ) {
        let first_output = self.first_output();
        let pointers = self.inputs.iter().filter_map(|input| input.pointer);
        let loaded: Vec<_> = (pointers.chain(self.outputs.iter().copied()).enumerate())
            .map(|(tensor, pointer)| match tensor.checked_sub(first_output) {
                Some(output) if !self.formula.steps.contains(&Step::Old(output)) => None,
                _ => Some(load(tensor, pointer)),
            })
            .collect();

        let unread = self.kernel.constant(Ty::Bool, false);
        let mut arranged = loaded.into_iter().enumerate().map(|(tensor, elements)| {
            elements.map_or_else(|| vec![unread; count], |elements| arrange(tensor, elements))
        });
        let inputs: Vec<_> = (self.inputs.iter())
            .map(|input| input.read(count, |_| arranged.next().unwrap_or_default()))
            .collect();
        let old: Vec<_> = arranged.collect();

        let column = |rows: &[Vec<Value<'k>>], at: usize| -> Vec<_> {
            rows.iter().map(|row| row[at]).collect()
        };
        let results: Vec<_> = (0..count)
            .map(|at| self.kernel.formula(self.formula, &column(&inputs, at), &column(&old, at)))
            .collect();
        for (output, &pointer) in self.outputs.iter().enumerate() {
            store(first_output + output, pointer, &column(&results, output));
        }
    }
}
