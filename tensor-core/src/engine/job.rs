//! From an expression to work for a device: collects the operands and makes every check.
#![allow(unsafe_code)]

use super::layout::Layout;
use super::node::{Evaluator, Node, compute_nothing};
use super::nodes::Store;
use super::owned::Owned;
use super::raw::RawView;
use super::scope::Root;
use super::{Backend, Contents};
use crate::{DType, Error, Result};
use smallvec::SmallVec;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use tensor_ir::Type;

/// The most outputs of one job.
pub const MAX_OUTPUTS: usize = u64::BITS as usize;

/// More than an operator chain can hold.
const INLINE_OPERANDS: usize = 128;

/// One `T` for each operand. It allocates only for very many.
pub type PerOperand<T> = SmallVec<[T; INLINE_OPERANDS]>;

/// The operands of one run of a node.
///
/// # Invariants
/// 1. Inputs are readable, and broadcast to the shape of the outputs, which all have one shape.
/// 2. Outputs are writable, hold the types that the node stores, and are readable if `reads_old`.
/// 3. No element of an output is an element of another operand, or appears twice in it.
pub struct Job<'a> {
    /// The tensors that the node loads, in that order. The same one may come several times.
    pub inputs: &'a [&'a RawView],
    /// The destinations.
    pub outputs: &'a [&'a RawView],
    /// Bit `k` is set if the node reads the old elements of output `k`.
    pub reads_old: u64,
}

impl<'a> Job<'a> {
    /// The operand at a position among the inputs and then the outputs.
    #[inline(always)]
    pub(crate) fn operand(&self, position: usize) -> &'a RawView {
        match position.checked_sub(self.inputs.len()) {
            None => self.inputs[position],
            Some(output) => self.outputs[output],
        }
    }
}

/// A destination, borrowed exclusively for `'a`.
pub struct Destination<'a, D> {
    view: &'a RawView,
    device: &'a D,
    /// The shape of another crate's array that no view can have, for which `view` stands in.
    pub(crate) unfit: Option<&'a [usize]>,
}

impl<'a, D> Destination<'a, D> {
    /// # Safety
    /// For `'a`, the elements of `view` are distinct, initialised and on `device`, and nothing else
    /// reads or writes them.
    #[inline(always)]
    pub(crate) unsafe fn new(view: &'a RawView, device: &'a D) -> Self {
        Self { view, device, unfit: None }
    }
}

impl<'a, D: Backend> Destination<'a, D> {
    /// The device and the views of the destinations of one job.
    #[inline(always)]
    pub(crate) fn open<const N: usize>(all: [Self; N]) -> Result<(&'a D, [&'a RawView; N])> {
        const { assert!(0 < N && N <= MAX_OUTPUTS) };
        let device = all[0].device;
        for other in &all[1..] {
            device.check_same(other.device)?;
        }
        if Self::any_is_unfit(&all) {
            return Self::refusal(&all);
        }
        Ok((device, all.map(|each| each.view)))
    }

    #[inline(always)]
    fn any_is_unfit(all: &[Self]) -> bool {
        all.iter().any(|each| each.unfit.is_some())
    }

    /// Out of line, or every statement would compile a copy.
    #[cold]
    #[inline(never)]
    fn refusal<T>(all: &[Self]) -> Result<T> {
        let errors = |each: &Self| Layout::row_major(each.unfit?, each.view.dtype).err();
        Err(all.iter().find_map(errors).expect("no view can have an unfit shape"))
    }
}

/// Runs `node`, which stores to each destination by its position. It is out of line because a
/// function with many statements inlined in it takes long to compile.
#[inline(never)]
pub fn assign<D: Backend, N: Node, const OUTPUTS: usize>(
    destinations: [Destination<'_, D>; OUTPUTS],
    node: &N,
) -> Result<()> {
    // Passing on errors with `?`, here and for the shapes, would take each statement a tenth more code.
    if Destination::any_is_unfit(&destinations) {
        return Destination::refusal(&destinations);
    }
    let (device, outputs) = Destination::open(destinations)?;
    let mut inputs = Inputs::<N>::new();
    let found = Operands::collect(node, &mut inputs.0, Some(device), &outputs)?;
    let inputs = inputs.counted();
    if !shapes_fit(inputs, &outputs) {
        return mismatch(inputs, &outputs);
    }
    if outputs[0].layout.is_empty() {
        return Ok(());
    }
    let job = Job { inputs, outputs: &outputs, reads_old: found.reads_old };
    // SAFETY: shapes, types and devices were just checked. Leaves borrow their elements shared and
    // destinations exclusively, so they cannot overlap.
    unsafe { device.map(node, &job) }
}

/// Computes `node` into a new row-major array of `T`, on `device` if that is given.
#[inline]
pub fn eval<T: Type, D: Backend, N: Node>(node: N, device: Option<&D>) -> Result<Owned<D>> {
    let (mut raw, mut owner) = (RawView::pending(T::DTYPE), None);
    eval_in::<T, D, N>(&Store(node, PhantomData), device, &mut raw, &mut owner)?;
    let (memory, device) = owner.expect("it succeeded");
    Ok(Owned { raw, memory, device })
}

/// As [`eval`], in place, because moving the result takes longer than a small job. `raw` is
/// [pending](RawView::pending), and if this succeeds its elements are written and `owner` holds them.
#[inline(never)]
pub fn eval_in<T: Type, D: Backend, N: Node>(
    node: &Store<T, N, 0>,
    device: Option<&D>,
    raw: &mut RawView,
    owner: &mut Option<(D::Memory, D)>,
) -> Result<()> {
    let mut inputs = Inputs::<N>::new();
    let found = Operands::<D>::collect(node, &mut inputs.0, device, &[raw])?;
    assert!(found.reads_old == 0, "a new tensor has no old elements");
    let inputs = inputs.counted();
    match dense_layout(inputs, T::DTYPE) {
        Some(layout) => raw.layout.copy_over_scalar(layout),
        None => set_broadcast(raw, inputs)?,
    }
    allocate_in::<T, D>(found.device, raw, owner)?;
    if raw.layout.is_empty() {
        return Ok(());
    }
    // SAFETY: the inputs broadcast to the result, which is new and holds `T`s.
    unsafe { found.device.map(node, &Job { inputs, outputs: &[raw], reads_old: 0 }) }
}

/// Gives a result its memory. That is in place too, because moving it would stall the processor.
#[inline(never)]
fn allocate_in<T: Type, D: Backend>(
    device: &D,
    raw: &mut RawView,
    owner: &mut Option<(D::Memory, D)>,
) -> Result<()> {
    let (memory, ptr) = device.allocate(T::DTYPE, raw.layout.len(), Contents::Unspecified)?;
    (raw.ptr, *owner) = (ptr, Some((memory, device.clone())));
    Ok(())
}

/// The inputs of a node. Few nodes have so many that these allocate, and the others compile nothing to
/// free them.
struct Inputs<'v, N: Node>(ManuallyDrop<PerOperand<&'v RawView>>, PhantomData<N>);

impl<'v, N: Node> Inputs<'v, N> {
    #[inline(always)]
    fn new() -> Self {
        Self(ManuallyDrop::new(PerOperand::new()), PhantomData)
    }

    /// From here on the optimiser knows where they are, and how many.
    #[inline(always)]
    fn counted(&self) -> &[&'v RawView] {
        assert!(self.0.len() == N::FACTS.loads);
        &self.0[..N::FACTS.loads]
    }
}

impl<N: Node> Drop for Inputs<'_, N> {
    #[inline(always)]
    fn drop(&mut self) {
        if const { N::FACTS.loads > INLINE_OPERANDS } {
            drop(std::mem::take(&mut *self.0));
        }
    }
}

/// The first input's layout, if a result of `dtype` can have it as it is.
#[inline(always)]
fn dense_layout<'a>(inputs: &[&'a RawView], dtype: DType) -> Option<&'a Layout> {
    let (first, rest) = inputs.split_first()?;
    let layout = &first.layout;
    let fits = layout.is_plain() && dtype.size() <= first.dtype.size();
    let mut are_equal = true;
    for other in rest {
        are_equal &= other.layout.same_small_shape(layout);
    }
    (fits && (are_equal || all_stretch(rest, layout))).then_some(layout)
}

fn all_stretch(inputs: &[&RawView], whole: &Layout) -> bool {
    inputs.iter().all(|input| input.layout.stretches_to(whole))
}

fn set_broadcast(result: &mut RawView, inputs: &[&RawView]) -> Result<()> {
    result.layout = Layout::broadcast(inputs.iter().map(|input| &input.layout), result.dtype)?;
    Ok(())
}

#[inline(always)]
pub(crate) fn check_shapes(inputs: &[&RawView], outputs: &[&RawView]) -> Result<()> {
    if shapes_fit(inputs, outputs) { Ok(()) } else { mismatch(inputs, outputs) }
}

#[inline(always)]
fn shapes_fit(inputs: &[&RawView], outputs: &[&RawView]) -> bool {
    let target = &outputs[0].layout;
    let mut are_equal = true;
    for operand in inputs.iter().chain(&outputs[1..]) {
        are_equal &= operand.layout.same_small_shape(target);
    }
    are_equal || broadcasts_fit(inputs, outputs)
}

fn broadcasts_fit(inputs: &[&RawView], outputs: &[&RawView]) -> bool {
    let target = &outputs[0].layout;
    (inputs.iter())
        .all(|input| input.layout.same_shape(target) || input.layout.stretches_to(target))
        && outputs[1..].iter().all(|output| output.layout.same_shape(target))
}

/// The error for shapes that do not fit.
#[cold]
fn mismatch(inputs: &[&RawView], outputs: &[&RawView]) -> Result<()> {
    let to = outputs[0].shape().to_vec();
    if let Some(other) = outputs.iter().map(|output| output.shape()).find(|&other| other != to) {
        return Err(Error::Shape(format!(
            "the destinations of one block must have one shape, not {to:?} and {other:?}"
        )));
    }
    let layouts = inputs.iter().map(|input| &input.layout);
    match Layout::broadcast(layouts.clone(), DType::U8) {
        Err(clash @ Error::Broadcast { .. }) => Err(clash),
        _ => {
            let misfit = layouts.into_iter().find(|layout| !layout.broadcasts_to(&to));
            let from = misfit.map_or_else(Vec::new, |from| from.shape().to_vec());
            Err(Error::Assign { from, to })
        }
    }
}

/// What running a node reveals, besides its inputs.
pub struct Operands<'n, D> {
    /// The device of all its tensors.
    pub device: &'n D,
    /// See [`Job::reads_old`].
    pub reads_old: u64,
}

impl<'n, D: Backend> Operands<'n, D> {
    /// Pushes the tensors that `node` loads onto `inputs`, and checks all but their shapes.
    /// `device` is that of the `outputs`, if they exist yet.
    #[inline(always)]
    pub fn collect<N: Node>(
        node: &'n N,
        inputs: &mut PerOperand<&'n RawView>,
        device: Option<&'n D>,
        outputs: &[&RawView],
    ) -> Result<Self> {
        let collector = Collector {
            inputs: RefCell::new(inputs),
            outputs,
            device: Cell::new(device),
            reads_old: Cell::new(0),
            stored: Cell::new(0),
            error: ManuallyDrop::default(),
        };
        node.run(&collector, &Root);
        if let Some(error) = collector.error.take() {
            return Err(error);
        }
        assert!(collector.stored.get().count_ones() as usize == outputs.len());
        let device = collector.device.get().or(D::implied()).ok_or_else(|| {
            Error::device("the expression holds no tensor, so it has no device to run on")
        })?;
        Ok(Self { device, reads_old: collector.reads_old.get() })
    }
}

/// An evaluator that computes nothing. Its assertions keep misuse of the hidden node types from
/// becoming undefined behaviour; the optimiser removes them.
struct Collector<'c, 'n, D> {
    inputs: RefCell<&'c mut PerOperand<&'n RawView>>,
    outputs: &'c [&'c RawView],
    device: Cell<Option<&'n D>>,
    reads_old: Cell<u64>,
    stored: Cell<u64>,
    /// Only a failed assertion leaks it, which spares each node the code to drop it.
    error: ManuallyDrop<Cell<Option<Error>>>,
}

compute_nothing!([D] Collector<'_, '_, D>);

impl<'n, D: Backend> Evaluator<'n> for Collector<'_, 'n, D> {
    #[inline]
    fn load<T: Type>(&self, view: &'n RawView, device: &'n dyn Any) {
        self.inputs.borrow_mut().push(view);
        let device: &D = device.downcast_ref().expect("an expression has one kind of device");
        match self.device.get().map(|first| first.check_same(device)) {
            None => self.device.set(Some(device)),
            Some(Ok(())) => {}
            Some(Err(error)) => self.error.set(Some(error)),
        }
    }

    #[inline(always)]
    fn scalar<T: Type>(&self, _: u64) {}

    #[inline]
    fn old<T: Type>(&self, output: usize) {
        assert!(self.outputs[output].dtype == T::DTYPE);
        self.reads_old.set(self.reads_old.get() | 1 << output);
    }

    #[inline]
    fn store<T: Type>(&self, output: usize, (): ()) {
        assert!(self.outputs[output].dtype == T::DTYPE);
        self.stored.set(self.stored.get() | 1 << output);
    }

    #[inline(always)]
    fn host<A: Type, B: Type, F>(&self, _: &'n F, (): ()) {}

    fn refuse(&self, why: impl FnOnce() -> Error) {
        self.error.set(Some(why()));
    }
}
