//! Numbers and truth values that are written in the formula.

use crate::place::bare;
use crate::program::{Anchor, ClassId, Classes, Literal, Location, dtype_named};
use syn::{Error, Expr, Lit, Result, UnOp};
use tensor_ir::DType;
use tensor_ir::op::Domain;

/// The literal that `expr` is, and its type where it meets no other. A minus sign is part of it.
pub fn parse(expr: &Expr) -> Result<Option<(Literal, DType)>> {
    let (written, is_negative) = match expr {
        Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => (bare(&unary.expr), true),
        other => (other, false),
    };
    let Expr::Lit(syn::ExprLit { lit, .. }) = written else { return Ok(None) };
    let (literal, dtype) = match lit {
        Lit::Bool(_) if is_negative => return Ok(None),
        Lit::Bool(truth) => (Literal::Whole(truth.value.into()), DType::Bool),
        Lit::Float(float) => self::float(float.base10_digits(), lit)?,
        Lit::Int(int) if int.suffix().starts_with('f') => float(int.base10_digits(), lit)?,
        Lit::Int(int) => whole(int.base10_parse()?, lit)?,
        Lit::Byte(byte) => (Literal::Whole(byte.value().into()), DType::U8),
        _ => return Err(Error::new_spanned(lit, "expected a number, `true` or `false`")),
    };
    let signed = match literal {
        Literal::Float(single, double) if is_negative => Literal::Float(-single, -double),
        Literal::Whole(value) if is_negative => Literal::Whole(-value),
        other => other,
    };
    Ok(Some((signed, dtype)))
}

fn float(digits: &str, lit: &Lit) -> Result<(Literal, DType)> {
    let single: f32 = digits.parse().map_err(|error| Error::new_spanned(lit, error))?;
    let double: f64 = digits.parse().map_err(|error| Error::new_spanned(lit, error))?;
    let (single, double, dtype) = match lit.suffix() {
        "" => (single, double, DType::F64),
        "f32" => (single, single.into(), DType::F32),
        "f64" => (double as f32, double, DType::F64),
        _ => return Err(unknown_suffix(lit)),
    };
    if double.is_infinite() {
        return Err(Error::new_spanned(lit, format!("this literal is out of range for `{dtype}`")));
    }
    Ok((Literal::Float(single, double), dtype))
}

fn whole(value: i128, lit: &Lit) -> Result<(Literal, DType)> {
    let dtype = match lit.suffix() {
        "" if i32::try_from(value).is_ok() => DType::I32,
        "" | "i8" | "i16" | "i128" | "isize" | "u16" | "u32" | "u64" | "u128" | "usize" => {
            DType::I64
        }
        suffix => {
            let named = dtype_named(suffix).filter(|&dtype| Domain::Integer.contains(dtype));
            named.ok_or_else(|| unknown_suffix(lit))?
        }
    };
    Ok((Literal::Whole(value), dtype))
}

fn unknown_suffix(lit: &Lit) -> Error {
    Error::new_spanned(lit, "remove the suffix: a literal takes the type of what it meets")
}

/// A class for a literal alone.
pub fn class(classes: &mut Classes, literal: Literal, fallback: DType, at: Location) -> ClassId {
    if fallback == DType::Bool {
        return classes.anchored(Anchor::Known(DType::Bool), at);
    }
    let domain = match literal {
        Literal::Float(..) => Domain::Float,
        Literal::Whole(_) => Domain::Number,
    };
    let class = classes.fresh();
    classes.domains.push((class, domain, at));
    classes.fallbacks.push((class, fallback));
    class
}
