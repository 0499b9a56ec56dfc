//! `grad!(formula, name)`: finds what lies between the name and the formula.

use super::Validator;
use crate::place::{Place, bare};
use crate::program::{Grad, Kind, Literal, Location, ValueId};
use syn::punctuated::Punctuated;
use syn::{Error, Expr, Macro, Result, Token};
use tensor_ir::op::Domain;

impl Validator<'_> {
    pub(super) fn grad(&mut self, call: &Macro) -> Result<ValueId> {
        let args = call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated)?;
        let [formula, name] = args.iter().collect::<Vec<_>>()[..] else {
            return Err(Error::new_spanned(call, "expected `grad!(formula, name)`"));
        };
        if Place::of(name).is_none() {
            let message = "`grad!` differentiates by a name: give this one with `let`, \
                and write the formula in terms of that";
            return Err(Error::new_spanned(bare(name), message));
        }
        let (of, variable) = (self.value(formula)?, self.value(name)?);
        let (at, class) = (Location::of(&call.path), self.program.class(of));
        self.program.classes.domains.push((class, Domain::Float, at));

        let grad = self.between(variable, of, Location::of(name))?;
        for &seed in &grad.seeds {
            let class = self.program.class(seed);
            self.program.classes.domains.push((class, Domain::Float, Location::of(name)));
        }
        let Some(&seed) = grad.seeds.first() else {
            return Ok(self.push(Kind::Literal(Literal::Whole(0)), class, at));
        };
        // The name is a read too, which alone would take the `T` of `<T>`.
        self.unify(seed, variable);
        Ok(self.push(Kind::Grad(grad), class, at))
    }

    fn between(&self, variable: ValueId, of: ValueId, name: Location) -> Result<Grad> {
        let values = &self.program.values;
        let variable = self.parameter_behind(variable);
        let is_seed = |id: ValueId| match (&values[id].kind, &values[variable].kind) {
            (Kind::Read(operand), Kind::Read(wanted)) => operand == wanted,
            _ => id == variable,
        };
        let mut depends = Vec::new();
        for (id, value) in values.iter().enumerate() {
            depends.push(is_seed(id) || value.kind.args().iter().any(|&arg| depends[arg]));
        }

        let mut grad = Grad { of, seeds: Vec::new(), imports: Vec::new(), through: Vec::new() };
        let mut is_needed = vec![false; of + 1];
        is_needed[of] = true;
        for id in (0..=of).rev() {
            match &values[id].kind {
                _ if !is_needed[id] => {}
                _ if is_seed(id) => {
                    grad.seeds.push(id);
                    grad.imports.push(id);
                }
                Kind::Grad(inner) if inner.through.contains(&variable) => {
                    let message = "an inner `grad!` differentiates through this name, \
                        so its result is not a formula in it";
                    return Err(name.error(message));
                }
                _ if !depends[id] => grad.imports.push(id),
                Kind::Map(..) => {
                    let message = "`grad!` cannot differentiate the closure of a `map`: \
                        write it with tensor operations, and pass it to `apply`";
                    return Err(values[id].at.error(message));
                }
                kind => {
                    grad.through.push(id);
                    kind.args().iter().for_each(|&arg| is_needed[arg] = true);
                }
            }
        }
        Ok(grad)
    }
}
