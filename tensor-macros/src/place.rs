//! Tells when two expressions name the same storage, as `layers[i].w` and `&layers[i].w` do.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::parse::ParseStream;
use syn::visit::{self, Visit};
use syn::{Expr, Ident, UnOp};

/// An identifier with its hygiene: an `x` that a `macro_rules!` wrote is not its caller's `x`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name(String);

impl Name {
    pub fn of(ident: &Ident) -> Self {
        // Spans cannot be compared, but two at one location print alike only if they resolve alike.
        let context = Span::call_site().resolved_at(ident.span());
        Self(format!("{} {context:?}", syn::ext::IdentExt::unraw(ident)))
    }
}

/// A variable and the way from it to some storage. Borrows and dereferences are left out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place(Vec<Segment>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Segment {
    Variable(Name),
    Path(String),
    Field(String),
    Index(String),
    /// A call such as `slice_mut(..)`, which gives the same storage each time.
    MutableView(String),
}

impl Place {
    /// The place that `expr` names, unless evaluating it twice could give two different ones.
    pub fn of(expr: &Expr) -> Option<Self> {
        let (base, segment) = match bare(expr) {
            Expr::Path(path) => {
                return Some(Self(vec![match variable(expr) {
                    Some(ident) => Segment::Variable(Name::of(ident)),
                    None => Segment::Path(path.to_token_stream().to_string()),
                }]));
            }
            Expr::Reference(inner) => return Self::of(&inner.expr),
            Expr::Try(inner) => return Self::of(&inner.expr).filter(Self::is_view),
            Expr::Unary(inner) if matches!(inner.op, UnOp::Deref(_)) => {
                return Self::of(&inner.expr);
            }
            Expr::Field(field) => {
                (&field.base, Segment::Field(field.member.to_token_stream().to_string()))
            }
            Expr::Index(index) if is_repeatable(&index.index) => {
                (&index.expr, Segment::Index(spelling(index.index.to_token_stream())))
            }
            Expr::MethodCall(call)
                if call.method.to_string().ends_with("_mut")
                    && call.args.iter().all(is_repeatable) =>
            {
                let args = spelling(call.args.to_token_stream());
                (&call.receiver, Segment::MutableView(format!("{} {args}", call.method)))
            }
            _ => return None,
        };
        let mut place = Self::of(base)?;
        place.0.push(segment);
        Some(place)
    }

    /// The variable that it starts from.
    pub fn root(&self) -> Option<&Name> {
        match &self.0[0] {
            Segment::Variable(name) => Some(name),
            _ => None,
        }
    }

    /// Whether a call such as `slice_mut(..)` is on the way to it.
    pub fn is_view(&self) -> bool {
        self.owner() != *self
    }

    /// What is borrowed exclusively while it is: `a` for `a.slice_mut(..)`, and otherwise itself.
    pub fn owner(&self) -> Self {
        let plain = self.0.iter().take_while(|segment| !matches!(segment, Segment::MutableView(_)));
        Self(plain.cloned().collect())
    }

    /// Whether it is `other`, or a part of that.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }
}

/// `expr` without the parentheses and invisible groups around it.
pub fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        _ => expr,
    }
}

/// The identifier that is the whole of `expr`.
pub fn variable(expr: &Expr) -> Option<&Ident> {
    match bare(expr) {
        Expr::Path(path) if path.qself.is_none() => path.path.get_ident(),
        _ => None,
    }
}

/// Whether an index or an argument is sure to have the same value each time.
fn is_repeatable(expr: &Expr) -> bool {
    const PURE_METHODS: [&str; 5] = ["len", "shape", "rank", "min", "max"];
    struct Calls(bool);
    impl Visit<'_> for Calls {
        fn visit_expr(&mut self, expr: &Expr) {
            self.0 |= match expr {
                Expr::MethodCall(call) => !PURE_METHODS.iter().any(|name| call.method == name),
                Expr::Macro(call) => {
                    call.mac.path.segments.last().is_none_or(|last| last.ident != "s")
                        || !slice_is_repeatable(&call.mac)
                }
                Expr::Call(_) | Expr::Block(_) | Expr::Unsafe(_) => true,
                _ => false,
            };
            visit::visit_expr(self, expr);
        }
    }
    let mut calls = Calls(false);
    calls.visit_expr(expr);
    !calls.0
}

/// Whether every entry and step of an `s!` is.
fn slice_is_repeatable(call: &syn::Macro) -> bool {
    call.parse_body_with(|input: ParseStream| {
        let mut all = true;
        while !input.is_empty() {
            all &= is_repeatable(&input.parse()?);
            input.parse::<Option<TokenTree>>()?;
        }
        Ok(all)
    })
    .unwrap_or(false)
}

/// Text that is equal for equal tokens with equal hygiene.
fn spelling(tokens: TokenStream) -> String {
    let spell = |tree| match tree {
        TokenTree::Ident(ident) => Name::of(&ident).0,
        TokenTree::Group(group) => format!("{:?}({})", group.delimiter(), spelling(group.stream())),
        other => other.to_string(),
    };
    tokens.into_iter().map(spell).collect::<Vec<_>>().join(" ")
}
