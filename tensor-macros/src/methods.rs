//! What the macro knows of method names and operators. The fused ones come from the op table.

use crate::place::bare;
use syn::{BinOp, Expr, ExprMethodCall, UnOp};
use tensor_ir::op::OpCode;

/// A method that becomes part of the loop.
#[derive(Clone, Copy)]
pub enum Fused {
    Op(OpCode),
    Condition,
    Constant,
    Cast,
    Map,
    Apply,
    /// `expr()`, which changes nothing.
    Identity,
}

impl Fused {
    fn all() -> impl Iterator<Item = (&'static str, Self)> {
        let table = OpCode::ALL.iter().filter(|code| code.signature().is_method);
        table.map(|&code| (code.signature().name, Self::Op(code))).chain([
            ("condition", Self::Condition),
            ("constant", Self::Constant),
            ("cast", Self::Cast),
            ("map", Self::Map),
            ("apply", Self::Apply),
            ("expr", Self::Identity),
        ])
    }

    /// The one with this name, whatever its arguments.
    pub fn named(name: &syn::Ident) -> Option<Self> {
        let name = name.to_string();
        Self::all().find(|&(known, _)| known == name).map(|(_, fused)| fused)
    }

    /// What `call` is. With other arguments, or on an iterator, a name belongs to another type.
    pub fn of(call: &ExprMethodCall) -> Option<Self> {
        Self::named(&call.method).filter(|fused| {
            fused.arguments() == call.args.len()
                && !(matches!(fused, Self::Map) && is_iterator(&call.receiver))
        })
    }

    /// How many it takes, besides the receiver.
    pub fn arguments(self) -> usize {
        match self {
            Self::Op(code) => code.signature().args.len() - 1,
            Self::Condition => 2,
            Self::Constant | Self::Map | Self::Apply => 1,
            Self::Cast | Self::Identity => 0,
        }
    }
}

fn is_iterator(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Range(_) => true,
        Expr::MethodCall(call) => {
            call.method == "iter" || call.method == "into_iter" || is_iterator(&call.receiver)
        }
        _ => false,
    }
}

const REDUCTIONS: &str = "sum mean prod max min var std var_ddof std_ddof argmax argmin any all \
    count_nonzero norm_l1 norm_l2 norm_max logsumexp dot vecdot allclose cumsum topk sort \
    eval eval_unfused eval_f64";

/// Whether `call` is a method that consumes a whole expression, so that its receiver is macro
/// syntax.
pub fn is_reduction(call: &ExprMethodCall) -> bool {
    let name = call.method.to_string();
    // As in `sum::<f32>()`, which is the method of iterators.
    if call.turbofish.is_some() {
        return false;
    }
    // With an argument these are methods of numbers and iterators.
    if matches!(&*name, "max" | "min" | "any" | "all") {
        return call.args.is_empty();
    }
    let name = name.strip_prefix("try_").unwrap_or(&name);
    let stem =
        ["_axes", "_axis", "_keepdims"].iter().fold(name, |stem, end| stem.trim_end_matches(end));
    REDUCTIONS.split_whitespace().any(|known| known == stem)
}

/// Whether the first argument of a reduction is a second expression.
pub fn reduces_a_pair(call: &ExprMethodCall) -> bool {
    let name = call.method.to_string();
    matches!(name.strip_prefix("try_").unwrap_or(&name), "dot" | "vecdot" | "allclose")
}

/// Whether a method with this name makes a view of its receiver.
pub fn is_view(name: &syn::Ident) -> bool {
    const VIEWS: &str = "view slice slice_axis t swap_axes permute flip unsqueeze squeeze diagonal \
        rot90 broadcast_to reshape";
    VIEWS.split_whitespace().any(|view| name == view)
}

/// The expression that `expr` is a view of: `x` for `x.t().flip(0)`, and for `x` itself.
pub fn viewed(expr: &Expr) -> &Expr {
    match bare(expr) {
        Expr::MethodCall(call) if is_view(&call.method) || call.method == "unwrap" => {
            viewed(&call.receiver)
        }
        Expr::Try(inner) => viewed(&inner.expr),
        Expr::Reference(inner) => viewed(&inner.expr),
        other => other,
    }
}

/// The fused method or reduction that `name` is a slip of the pen for.
pub fn nearest(name: &syn::Ident) -> Option<&'static str> {
    let name = name.to_string();
    let known = Fused::all().map(|(known, _)| known).chain(REDUCTIONS.split_whitespace());
    let distances = known.map(|known| (strsim::damerau_levenshtein(known, &name), known));
    let (distance, nearest) = distances.min_by_key(|&(distance, _)| distance)?;
    (1..=(name.len() + 1) / 4).contains(&distance).then_some(nearest)
}

/// The operation of a binary operator, and whether it is a compound assignment such as `+=`.
pub fn binary(operator: &BinOp) -> (OpCode, bool) {
    let written = quote::quote!(#operator).to_string();
    let find = |symbol: &str| {
        OpCode::ALL.iter().copied().find(|code| {
            code.signature().symbol == Some(symbol) && code.signature().args.len() == 2
        })
    };
    match (operator, find(&written)) {
        (BinOp::And(_), _) => (OpCode::BitAnd, false),
        (BinOp::Or(_), _) => (OpCode::BitOr, false),
        (_, Some(code)) => (code, false),
        (_, None) => (find(written.trim_end_matches('=')).expect("every operator has a row"), true),
    }
}

/// Whether `expr` computes something elementwise, rather than naming or fetching an operand.
pub fn is_formula(expr: &Expr) -> bool {
    match bare(expr) {
        Expr::Binary(_) | Expr::Cast(_) => true,
        Expr::Unary(unary) => !matches!(unary.op, UnOp::Deref(_)),
        Expr::If(choice) => !binds_a_pattern(&choice.cond),
        Expr::MethodCall(call) => Fused::of(call).is_some(),
        Expr::Reference(inner) => is_formula(&inner.expr),
        Expr::Macro(call) => is_grad(&call.mac),
        _ => false,
    }
}

/// Whether a condition is that of an `if let`.
pub fn binds_a_pattern(condition: &Expr) -> bool {
    match condition {
        Expr::Binary(both) => binds_a_pattern(&both.left) || binds_a_pattern(&both.right),
        other => matches!(other, Expr::Let(_)),
    }
}

/// Whether `call` is a `grad!`.
fn is_grad(call: &syn::Macro) -> bool {
    call.path.segments.last().is_some_and(|last| last.ident == "grad")
}
