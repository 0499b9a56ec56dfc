//! Formulas as text, in the syntax of `tensor!`.
//!
//! Tensors are `x0`, `x1`, .. in the order that they appear, destinations `y0`, `y1`, .. and their
//! old elements `old0`, `old1`, ... A value that is used twice gets a `let`, so the text grows no
//! faster than the formula.

use super::Value;
use crate::engine::node::Evaluator;
use crate::engine::scope::{Bound, Root, Token};
use crate::engine::trace::{Binding, Trace, Tracer};
use crate::{DType, Element, Expr, Node};
use std::fmt;
use tensor_ir::formula::{Step, StepId};
use tensor_ir::op::OpCode;

/// How tightly Rust binds a piece of text, loosest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    If,
    Or,
    And,
    Comparison,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Cast,
    Prefix,
    Atom,
}

#[derive(Clone)]
struct Piece {
    text: String,
    level: Level,
    /// Whether it ends in a type, after which Rust would read `<` as the start of generics.
    ends_in_type: bool,
}

impl Piece {
    fn new(text: String, level: Level) -> Self {
        Self { text, level, ends_in_type: false }
    }

    fn constant(dtype: DType, word: u64) -> Self {
        let text = Value { dtype: dtype.compute(), word }.to_string();
        let level = if text.starts_with('-') { Level::Prefix } else { Level::Atom };
        Self::new(text, level)
    }

    fn enclosed_if(self, needed: bool) -> Self {
        if needed { Self::new(format!("({})", self.text), Level::Atom) } else { self }
    }

    fn at_least(self, level: Level) -> String {
        let needed = self.level < level;
        self.enclosed_if(needed).text
    }
}

/// The name of the tensor that a step reads, if it reads one.
#[inline]
pub(super) fn name(trace: &Trace<'_>, step: StepId) -> Option<String> {
    let is_tensor = |binding: &&Binding| matches!(binding, Binding::Tensor(_));
    match trace.formula.steps[step] {
        Step::Input(input) if is_tensor(&&trace.bindings[input]) => {
            Some(format!("x{}", trace.bindings[..input].iter().filter(is_tensor).count()))
        }
        Step::Old(output) => Some(format!("old{output}")),
        _ => None,
    }
}

/// The part of the formula that gives `step`.
#[inline]
pub(super) fn value(trace: &Trace<'_>, step: StepId) -> String {
    let (lets, values) = render(trace, &[step]);
    lets + &values[0]
}

/// The whole formula, as assignments.
#[inline]
pub(super) fn block(trace: &Trace<'_>) -> String {
    let roots: Vec<_> = trace.formula.outputs.iter().map(|output| output.value).collect();
    let (lets, values) = render(trace, &roots);
    let statements = values.iter().enumerate().map(|(k, value)| format!("y{k} = {value};"));
    lets + &statements.collect::<Vec<_>>().join(" ")
}

/// The `let`s that `roots` need, and then each root.
#[inline]
fn render(trace: &Trace<'_>, roots: &[StepId]) -> (String, Vec<String>) {
    let steps = &trace.formula.steps;
    // A block casts each value that it stores, which changes only the half types.
    let past_idle_casts = |mut id: StepId| loop {
        match steps[id] {
            Step::Cast { from, to, value } if from == to && to == to.compute() => id = value,
            _ => break id,
        }
    };
    let mut uses = vec![0; steps.len()];
    roots.iter().for_each(|&root| uses[past_idle_casts(root)] += 1);
    for (id, step) in steps.iter().enumerate().rev() {
        if uses[id] > 0 {
            step.args().for_each(|arg| uses[past_idle_casts(arg)] += 1);
        }
    }
    let (mut lets, mut pieces) = (Vec::new(), vec![None::<Piece>; steps.len()]);
    let take = |pieces: &mut [Option<Piece>], id: StepId| {
        let id = past_idle_casts(id);
        let piece = if uses[id] == 1 { pieces[id].take() } else { pieces[id].clone() };
        piece.expect("arguments come first")
    };
    for (id, step) in steps.iter().enumerate().filter(|&(id, _)| uses[id] > 0) {
        let args = step.args().map(|arg| take(&mut pieces, arg)).collect();
        let mut piece = spell(trace, id, args);
        if uses[id] > 1 && step.args().next().is_some() {
            let name = format!("t{}", lets.len());
            lets.push(format!("let {name} = {}; ", piece.text));
            piece = Piece::new(name, Level::Atom);
        }
        pieces[id] = Some(piece);
    }
    (lets.concat(), roots.iter().map(|&root| take(&mut pieces, root).text).collect())
}

#[inline]
fn spell(trace: &Trace<'_>, id: StepId, args: Vec<Piece>) -> Piece {
    let mut args = args.into_iter();
    let mut next = || args.next().expect("a step has its arguments");
    if let Step::Input(input) = trace.formula.steps[id]
        && let Binding::Scalar(word) = trace.bindings[input]
    {
        return Piece::constant(trace.formula.dtype(id), word);
    }
    match trace.formula.steps[id] {
        Step::Input(_) | Step::Old(_) => {
            Piece::new(name(trace, id).unwrap_or_default(), Level::Atom)
        }
        Step::Literal(dtype, word) => Piece::constant(dtype, word),
        Step::Select { .. } => {
            let (mask, yes, no) = (next().at_least(Level::Or), next().text, next());
            let no = if no.level == Level::If { no.text } else { format!("{{ {} }}", no.text) };
            Piece::new(format!("if {mask} {{ {yes} }} else {no}"), Level::If)
        }
        Step::Cast { to, .. } => {
            let text = format!("{} as {to}", next().at_least(Level::Cast));
            Piece { text, level: Level::Cast, ends_in_type: true }
        }
        Step::Host { .. } => {
            Piece::new(format!("{}.map(..)", next().at_least(Level::Atom)), Level::Atom)
        }
        Step::Op { code, dtype, .. } => match code.signature().symbol {
            Some(symbol) if code.signature().args.len() == 1 => {
                Piece::new(format!("{symbol}{}", next().at_least(Level::Prefix)), Level::Prefix)
            }
            Some(symbol) => infix(next(), operator(code, symbol, dtype), next()),
            None => {
                let (receiver, method) = (next().at_least(Level::Atom), code.signature().name);
                let rest: Vec<_> = args.map(|arg| arg.text).collect();
                Piece::new(format!("{receiver}.{method}({})", rest.join(", ")), Level::Atom)
            }
        },
    }
}

#[inline]
fn operator(code: OpCode, symbol: &'static str, dtype: DType) -> (&'static str, Level) {
    let level = match code {
        OpCode::BitOr if dtype == DType::Bool => return ("||", Level::Or),
        OpCode::BitAnd if dtype == DType::Bool => return ("&&", Level::And),
        OpCode::BitOr => Level::BitOr,
        OpCode::BitXor => Level::BitXor,
        OpCode::BitAnd => Level::BitAnd,
        OpCode::Shl | OpCode::Shr => Level::Shift,
        OpCode::Add | OpCode::Sub => Level::Sum,
        OpCode::Mul | OpCode::Div | OpCode::Rem => Level::Product,
        _ => Level::Comparison,
    };
    (symbol, level)
}

/// Floats do not associate, so `a + (b + c)` keeps its parentheses.
#[inline]
fn infix(left: Piece, (symbol, level): (&str, Level), right: Piece) -> Piece {
    let is_chained = level == Level::Comparison && left.level == level;
    let opens_generics = left.ends_in_type && matches!(symbol, "<" | "<<");
    let enclose = (left.level < level || is_chained || opens_generics, right.level <= level);
    let (left, right) = (left.enclosed_if(enclose.0), right.enclosed_if(enclose.1));
    Piece { text: format!("{} {symbol} {}", left.text, right.text), level, ..right }
}

impl<T: Element, D, N: Node> Expr<T, D, N> {
    /// Inside an `update` or `apply`, the closure's argument prints as `old0`.
    fn trace_for_printing(&self) -> Trace<'_> {
        let tracer = Tracer::default();
        let scope = Bound { token: Token::fresh(), value: tracer.old::<T>(0), parent: &Root };
        tracer.store::<T>(0, self.node().run(&tracer, &scope));
        tracer.finish()
    }
}

/// The formula, in the syntax of `tensor!`. Its tensors are `x0`, `x1`, .. in the order that they
/// appear, and a value that it uses twice gets a `let`.
impl<T: Element, D, N: Node> fmt::Display for Expr<T, D, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let trace = self.trace_for_printing();
        f.pad(&value(&trace, trace.formula.outputs[0].value))
    }
}

/// The formula, and the type and shape of each tensor in it.
impl<T: Element, D, N: Node> fmt::Debug for Expr<T, D, N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        describe(&self.trace_for_printing(), f)
    }
}

#[inline]
fn describe(trace: &Trace<'_>, f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let output = trace.formula.outputs[0];
    let mut fields = f.debug_struct(&format!("Expr<{}>", output.dtype));
    fields.field("formula", &format_args!("{}", value(trace, output.value)));
    let tensors = trace.bindings.iter().filter_map(|binding| match binding {
        Binding::Tensor(view) => Some(view),
        Binding::Scalar(_) => None,
    });
    for (position, view) in tensors.enumerate() {
        fields.field(&format!("x{position}"), &format_args!("{} {:?}", view.dtype, view.shape()));
    }
    fields.finish()
}
