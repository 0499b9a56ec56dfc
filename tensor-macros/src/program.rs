//! A body that has passed validation: what it reads and writes, and the values in between.
//!
//! The macro cannot see types. It sorts values into classes whose members must have one element
//! type, and notes what decides and what constrains each class; the compiler does the rest.

use proc_macro2::{Span, TokenStream};
use quote::ToTokens;
use syn::Expr;
use tensor_ir::DType;
use tensor_ir::op::{Domain, OpCode};

/// A position in [`Program::values`].
pub type ValueId = usize;
/// A class of values with one element type.
pub type ClassId = usize;

#[derive(Default)]
pub struct Program {
    /// The Rust expressions to evaluate before the loop, in order.
    pub bindings: Vec<Binding>,
    /// The tensors, scalars and expressions that it reads.
    pub operands: Vec<Operand>,
    pub destinations: Vec<Destination>,
    /// Each value comes after those that it reads.
    pub values: Vec<Value>,
    pub classes: Classes,
    /// The value of a lazy expression, which has no destinations.
    pub result: Option<ValueId>,
    /// Under `<T>` and in a named kernel, the element type of each value.
    pub dtypes: Option<Vec<DType>>,
}

pub enum Binding {
    Operand(usize),
    Destination(usize),
    /// An element such as `layers[i]`, borrowed once for several of its fields.
    Element(syn::Ident, Box<Expr>),
}

pub struct Operand {
    pub expr: Expr,
    pub at: Location,
}

pub struct Destination {
    pub expr: Expr,
    pub at: Location,
    /// What the last statement that assigns it gives it.
    pub value: ValueId,
}

pub struct Value {
    pub kind: Kind,
    pub class: ClassId,
    pub at: Location,
}

pub enum Kind {
    /// A use of an operand. Each use has its own class, as a scalar takes the type that it meets.
    Read(usize),
    /// The element that a destination held before the block.
    Old(usize),
    Literal(Literal),
    Call(OpCode, Vec<ValueId>),
    Select([ValueId; 3]),
    Cast(ValueId),
    /// The same number under a name of its own, which `grad!` can tell from the original.
    Named(ValueId),
    Map(ValueId, Box<Expr>),
    Apply(ValueId, Box<Expr>),
    Grad(Grad),
}

/// A derivative. The values between its `imports` and `of` are computed again, on dual numbers.
pub struct Grad {
    pub of: ValueId,
    /// The values that stand for the variable.
    pub seeds: Vec<ValueId>,
    /// The seeds, and the constants that meet what depends on them.
    pub imports: Vec<ValueId>,
    /// What depends on the seeds.
    pub through: Vec<ValueId>,
}

impl Kind {
    /// The values that it reads.
    pub fn args(&self) -> &[ValueId] {
        match self {
            Self::Read(_) | Self::Old(_) | Self::Literal(_) => &[],
            Self::Call(_, args) => args,
            Self::Select(args) => args,
            Self::Grad(grad) => &grad.imports,
            Self::Cast(arg) | Self::Named(arg) | Self::Map(arg, _) | Self::Apply(arg, _) => {
                std::slice::from_ref(arg)
            }
        }
    }
}

#[derive(Clone, Copy)]
pub enum Literal {
    /// Each width is rounded from the digits, never from the other.
    Float(f32, f64),
    /// An integer, or a `bool` as 0 or 1.
    Whole(i128),
}

impl Literal {
    /// Its bits in the compute type of `dtype`, if it is in range.
    pub fn word(self, dtype: DType) -> Option<u64> {
        match self {
            Self::Float(_, double) if dtype == DType::F64 => Some(double.to_bits()),
            Self::Float(single, _) => single.is_finite().then_some(single.to_bits().into()),
            Self::Whole(value) => dtype.whole(value),
        }
    }
}

/// The first and last tokens of some syntax, since a macro cannot join spans.
#[derive(Clone, Copy)]
pub struct Location {
    pub start: Span,
    pub end: Span,
}

impl Location {
    pub fn of(syntax: impl ToTokens) -> Self {
        let mut spans = syntax.into_token_stream().into_iter().map(|tree| tree.span());
        let start = spans.next().unwrap_or_else(Span::call_site);
        Self { start, end: spans.last().unwrap_or(start) }
    }

    pub fn error(self, message: impl std::fmt::Display) -> syn::Error {
        let token = |span| proc_macro2::TokenTree::from(syn::Ident::new("_", span));
        syn::Error::new_spanned(TokenStream::from_iter([self.start, self.end].map(token)), message)
    }
}

/// Something that fixes the element type of a class.
pub enum Anchor {
    Destination(usize),
    Known(DType),
    /// What an operation demands of an argument, as `if` does of its condition.
    Needed(DType),
    Written(Box<syn::Type>),
    /// The result of a user's function, or `_`.
    Inferred,
}

impl Anchor {
    pub fn written(written: &syn::Type) -> Self {
        match written {
            syn::Type::Infer(_) => Self::Inferred,
            _ => Self::Written(written.clone().into()),
        }
    }
}

/// A union-find forest of classes, and the facts about them in source order.
#[derive(Default)]
pub struct Classes {
    parents: Vec<ClassId>,
    pub anchors: Vec<(ClassId, Anchor, Location)>,
    pub domains: Vec<(ClassId, Domain, Location)>,
    /// The types that literals suggest, for a class with nothing else in it.
    pub fallbacks: Vec<(ClassId, DType)>,
}

impl Classes {
    pub fn fresh(&mut self) -> ClassId {
        self.parents.push(self.parents.len());
        self.parents.len() - 1
    }

    pub fn anchored(&mut self, anchor: Anchor, at: Location) -> ClassId {
        let class = self.fresh();
        self.anchors.push((class, anchor, at));
        class
    }

    /// The id that stands for all that were merged with `class`.
    pub fn root(&self, mut class: ClassId) -> ClassId {
        while self.parents[class] != class {
            class = self.parents[class];
        }
        class
    }

    pub fn roots(&self) -> impl Iterator<Item = ClassId> {
        (0..self.parents.len()).filter(|&class| self.parents[class] == class)
    }

    pub fn merge(&mut self, first: ClassId, second: ClassId) {
        let (first, second) = (self.root(first), self.root(second));
        self.parents[first.max(second)] = first.min(second);
    }

    /// The type of a class that holds only literals: the widest that one suggests.
    pub fn fallback(&self, root: ClassId) -> Option<DType> {
        let suggested = self.fallbacks.iter().filter(|&&(class, _)| self.root(class) == root);
        let width = |dtype: &DType| (Domain::Float.contains(*dtype), dtype.size());
        suggested.map(|&(_, dtype)| dtype).max_by_key(width)
    }
}

impl Program {
    /// The root of a value's class.
    pub fn class(&self, value: ValueId) -> ClassId {
        self.classes.root(self.values[value].class)
    }

    /// The values that leave the loop.
    pub fn results(&self) -> Vec<ValueId> {
        self.destinations.iter().map(|destination| destination.value).chain(self.result).collect()
    }

    /// The first read of each operand in each class, with that operand, in the order of loading.
    pub fn loads(&self) -> Vec<(ValueId, usize)> {
        let mut loads = Vec::new();
        for (id, value) in self.values.iter().enumerate() {
            if let Kind::Read(operand) = value.kind
                && self.load_of(&loads, id, operand).is_none()
            {
                loads.push((id, operand));
            }
        }
        loads
    }

    /// The position in `loads` of the one that serves a read of `operand`.
    pub fn load_of(
        &self,
        loads: &[(ValueId, usize)],
        read: ValueId,
        operand: usize,
    ) -> Option<usize> {
        loads
            .iter()
            .position(|&(first, known)| known == operand && self.class(first) == self.class(read))
    }
}

/// The element type that `written` names.
pub fn dtype_written(written: &syn::Type) -> syn::Result<DType> {
    let named = match written {
        syn::Type::Group(inner) => return dtype_written(&inner.elem),
        syn::Type::Path(path) => path.path.segments.last().map(|last| last.ident.to_string()),
        _ => None,
    };
    named.as_deref().and_then(dtype_named).ok_or_else(|| {
        let message = "to generate PTX the macro needs the type by its own name: \
            f32, f64, f16, bf16, i32, i64, u8 or bool";
        syn::Error::new_spanned(written, message)
    })
}

/// The element type with this name.
pub fn dtype_named(name: &str) -> Option<DType> {
    DType::ALL.iter().copied().find(|dtype| dtype.name() == name)
}
