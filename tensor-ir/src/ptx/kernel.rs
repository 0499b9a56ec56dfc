//! One kernel under construction: its parameters, variables and control flow.

use super::code::{Code, Key, Term};
use super::operations::Operations;
use super::table::{Primitive, instruction};
use super::{HEADER, IntoValue, Ty, Value};
use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::fmt::Write;

/// A kernel under construction. See the [module](super) for an example.
pub struct Kernel {
    name: String,
    parameters: RefCell<Vec<String>>,
    directives: RefCell<String>,
    pub(super) declarations: RefCell<String>,
    code: RefCell<Code>,
    names: Cell<u32>,
    pub(super) operations: &'static Operations,
}

/// A register that can be assigned again: how a value leaves a branch or goes round a loop.
#[derive(Clone, Copy)]
pub struct Var<'k>(Value<'k>);

impl<'k> Var<'k> {
    /// What it holds now.
    #[track_caller]
    pub fn get(self) -> Value<'k> {
        self.0.kernel.copy(self.0)
    }

    /// Assigns it.
    #[track_caller]
    pub fn set(self, value: impl IntoValue<'k>) {
        let value = self.0.like(value);
        self.0.kernel.effect(move_instruction(value.ty()), &[self.0, value]);
    }
}

fn move_instruction(ty: Ty) -> &'static str {
    instruction(Primitive::Move, ty).expect("every type can be moved")
}

impl Kernel {
    /// An empty kernel whose entry is called `name`.
    #[inline]
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            parameters: RefCell::default(),
            directives: RefCell::default(),
            declarations: RefCell::default(),
            code: RefCell::default(),
            names: Cell::new(0),
            operations: &Operations::ALL,
        }
    }

    /// A whole module with this one entry.
    pub fn finish(&self) -> String {
        let mut module = HEADER.to_owned();
        self.append_to(&mut module);
        module
    }

    pub(super) fn append_to(&self, module: &mut String) {
        let (name, parameters) = (&self.name, self.parameters.borrow().join(",\n"));
        let (directives, declarations) = (self.directives.borrow(), self.declarations.borrow());
        _ = write!(module, "\n.visible .entry {name}(\n{parameters}\n)\n{directives}{{\n");
        module.push_str(&declarations);
        self.code.borrow().print(module);
        module.push_str("\tret;\n}\n");
    }

    /// Promises that no block has more threads, so that ptxas leaves registers for them all. A
    /// kernel needs this to be launched with more than 256.
    pub fn max_threads(&self, threads: u32) {
        _ = writeln!(self.directives.borrow_mut(), ".maxntid {threads}, 1, 1");
    }

    /// Has ptxas fit so many blocks on a multiprocessor, and spill no register to fit more.
    pub fn least_blocks(&self, blocks: u32) {
        _ = writeln!(self.directives.borrow_mut(), ".minnctapersm {blocks}");
    }

    /// Declares the next parameter. `name` is for readers, and need not be unique. A `Bool` is
    /// passed as 32 bits.
    pub fn param(&self, name: &str, ty: Ty) -> Value<'_> {
        if ty == Ty::Bool {
            return self.param(name, Ty::U32).ne(0);
        }
        let mut parameters = self.parameters.borrow_mut();
        let (name, suffix) = (format!("p{}_{name}", parameters.len()), ty.name());
        parameters.push(format!("\t.param .{suffix} {name}"));
        self.read(format!("ld.param.{suffix} $0, [{name}];"), ty, &[])
    }

    /// A Rust number or `bool` as a constant of type `ty`.
    #[track_caller]
    pub fn constant<'k>(&'k self, ty: Ty, value: impl IntoValue<'k>) -> Value<'k> {
        value.into_value(self, ty)
    }

    /// The constant of type `ty` with these bits.
    pub fn bits(&self, ty: Ty, bits: u64) -> Value<'_> {
        self.value(Term::of_bits(ty, bits))
    }

    /// A variable that starts as `initial`.
    #[track_caller]
    pub fn var<'k>(&'k self, initial: Value<'k>) -> Var<'k> {
        Var(self.copy(initial))
    }

    /// The thread's position in its block, along x. Like the next three, it is a `U32`.
    pub fn thread(&self) -> Value<'_> {
        self.pure("mov.u32 $0, %tid.x;", Ty::U32, &[])
    }

    /// The block's position in the grid, along x.
    pub fn block(&self) -> Value<'_> {
        self.pure("mov.u32 $0, %ctaid.x;", Ty::U32, &[])
    }

    /// The threads in a block, along x.
    pub fn threads(&self) -> Value<'_> {
        self.pure("mov.u32 $0, %ntid.x;", Ty::U32, &[])
    }

    /// The blocks in the grid, along x.
    pub fn blocks(&self) -> Value<'_> {
        self.pure("mov.u32 $0, %nctaid.x;", Ty::U32, &[])
    }

    /// The thread's position in the whole grid, along x.
    pub fn global_thread(&self, ty: Ty) -> Value<'_> {
        self.block().to(ty).mul_add(self.threads().to(ty), self.thread().to(ty))
    }

    /// The threads in the whole grid, along x.
    pub fn global_threads(&self, ty: Ty) -> Value<'_> {
        self.blocks().to(ty) * self.threads().to(ty)
    }

    /// Runs `body` where `condition` holds.
    #[track_caller]
    pub fn if_(&self, condition: Value<'_>, body: impl FnOnce()) {
        if condition.as_constant() != Some(0) {
            let end = self.fresh_name("L");
            self.jump_unless(condition, &end);
            self.scope(body);
            self.effect(end + ":", &[]);
        }
    }

    /// Runs `yes` where `condition` holds, and `no` elsewhere.
    #[track_caller]
    pub fn if_else(&self, condition: Value<'_>, yes: impl FnOnce(), no: impl FnOnce()) {
        let end = self.fresh_name("L");
        self.if_(condition, || {
            yes();
            self.effect(format!("bra {end};"), &[]);
        });
        self.scope(no);
        self.effect(end + ":", &[]);
    }

    /// Runs `body` for as long as `condition` holds. Each closure is called once.
    #[track_caller]
    pub fn while_<'k>(&'k self, condition: impl FnOnce() -> Value<'k>, body: impl FnOnce()) {
        let (start, end) = (self.fresh_name("L"), self.fresh_name("L"));
        self.effect(format!("{start}:"), &[]);
        self.scope(|| {
            self.jump_unless(condition(), &end);
            body();
            self.effect(format!("bra {start};"), &[]);
        });
        self.effect(end + ":", &[]);
    }

    /// Runs `body` for `start`, `start + step` and so on below `end`. No sum may overflow.
    #[track_caller]
    pub fn for_<'k>(
        &'k self,
        start: impl IntoValue<'k>,
        end: Value<'k>,
        step: impl IntoValue<'k>,
        body: impl FnOnce(Value<'k>),
    ) {
        let counter = self.var(end.like(start));
        self.while_(
            || counter.get().lt(end),
            || {
                let index = counter.get();
                body(index);
                counter.set(index + step);
            },
        );
    }

    /// Shares the indices below `len` among all the threads of the grid.
    #[track_caller]
    pub fn grid_stride<'k>(&'k self, len: Value<'k>, body: impl FnOnce(Value<'k>)) {
        self.for_(self.global_thread(len.ty()), len, self.global_threads(len.ty()), body);
    }

    /// Waits for every thread of the block, and makes their stores visible to one another.
    pub fn barrier(&self) {
        self.effect("bar.sync 0;", &[]);
    }

    /// Any instruction whose result depends on `args` alone. `text` is a bare opcode, or a whole
    /// statement in which `$0` is the result and `$1` the first argument.
    #[track_caller]
    pub fn pure<'k>(&'k self, text: &'static str, ty: Ty, args: &[Value<'k>]) -> Value<'k> {
        let key = (text, None, args.iter().map(|arg| arg.term).collect());
        self.once(key, || self.read(text, ty, args)).reinterpret(ty)
    }

    /// Any instruction without a result. `text` is as for [`pure`](Self::pure), but `$0` is the
    /// first argument.
    #[track_caller]
    pub fn effect(&self, text: impl Into<Cow<'static, str>>, args: &[Value<'_>]) {
        self.emit(text.into(), &[], args, true);
    }

    /// An instruction that is never shared, but is dropped if its result is unused.
    #[track_caller]
    pub(super) fn read(
        &self,
        text: impl Into<Cow<'static, str>>,
        ty: Ty,
        args: &[Value<'_>],
    ) -> Value<'_> {
        let result = self.register(ty);
        self.emit(text.into(), &[result.term], args, false);
        result
    }

    #[track_caller]
    pub(super) fn emit(
        &self,
        text: Cow<'static, str>,
        results: &[Term],
        args: &[Value<'_>],
        has_effect: bool,
    ) {
        let mut terms = Vec::with_capacity(args.len());
        for arg in args {
            // Few instructions take a predicate as an immediate.
            terms.push(match arg.as_constant() {
                Some(bit) if arg.ty() == Ty::Bool => {
                    let compared = [self.bits(Ty::U32, bit), self.bits(Ty::U32, 0)];
                    self.pure("setp.ne.s32", Ty::Bool, &compared).term
                }
                _ => arg.term,
            });
        }
        self.code.borrow_mut().push(text, results, &terms, has_effect);
    }

    /// Calls `compute`, unless its result is at hand.
    pub(super) fn once<'k>(&'k self, key: Key, compute: impl FnOnce() -> Value<'k>) -> Value<'k> {
        if let Some(known) = self.code.borrow().recall(&key) {
            return self.value(known);
        }
        let result = compute();
        self.code.borrow_mut().remember(key, result.term);
        result
    }

    pub(super) fn register(&self, ty: Ty) -> Value<'_> {
        self.value(self.code.borrow_mut().register(ty))
    }

    /// The same value in a register, for the operands that cannot be immediates.
    pub(super) fn in_register<'k>(&'k self, value: Value<'k>) -> Value<'k> {
        if value.as_constant().is_some() { self.copy(value) } else { value }
    }

    pub(super) fn value(&self, term: Term) -> Value<'_> {
        Value { kernel: self, term }
    }

    pub(super) fn fresh_name(&self, prefix: &str) -> String {
        format!("{prefix}{}", self.names.replace(self.names.get() + 1))
    }

    #[track_caller]
    fn copy(&self, value: Value<'_>) -> Value<'_> {
        self.read(move_instruction(value.ty()), value.ty(), &[value])
    }

    #[track_caller]
    fn jump_unless(&self, condition: Value<'_>, label: &str) {
        assert_eq!(condition.ty(), Ty::Bool, "the type of a condition");
        if condition.as_constant() != Some(1) {
            self.effect(format!("@!$0 bra {label};"), &[condition]);
        }
    }

    fn scope(&self, body: impl FnOnce()) {
        self.code.borrow_mut().open_scope();
        body();
        self.code.borrow_mut().close_scope();
    }
}
