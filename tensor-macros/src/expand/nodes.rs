//! The expression that builds the program's one node.
//!
//! Operands are loaded into slots first, and destinations are stored last. A value in between gets
//! a slot if it is shared or its tree has grown deep, and the statements form a balanced tree. So
//! the depth of the node's type grows only with the logarithm of the program's size.
//!
//! The last operands of an assignment are instead loaded where they are used, if that keeps their order.
//! Early in a long formula they would only be spilled.

use super::{Expander, at, balanced, local, support};
use crate::program::{Grad, Kind, Literal, ValueId};
use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote_spanned};
use std::collections::HashMap;

/// The deepest tree that is left in one piece.
const MAX_DEPTH: usize = 8;

/// The code for a value, and the depth of its type.
#[derive(Clone)]
struct Tree {
    code: TokenStream,
    depth: usize,
    /// The loads that it uses, in the order that it runs.
    loads: Vec<usize>,
}

impl Tree {
    fn leaf(code: TokenStream) -> Self {
        Self { code, depth: 0, loads: Vec::new() }
    }
}

/// A block in the making.
struct Frame<'a> {
    expander: &'a Expander<'a>,
    /// Statement `k` fills slot `first_slot + k`.
    first_slot: usize,
    statements: Vec<TokenStream>,
    trees: HashMap<ValueId, Tree>,
    /// The loads that the statements use, in order.
    loads: Vec<usize>,
}

impl Expander<'_> {
    pub(super) fn node(&self) -> TokenStream {
        let (site, results) = (Span::mixed_site(), self.program.results());
        let frame = self.frame(self.early_loads(&results), &results);

        let store = support("store", site);
        let finish = |(index, &value): (usize, &ValueId)| {
            let (code, element) = (&frame.trees[&value].code, self.element(value));
            match self.program.result {
                Some(_) => code.clone(),
                None => quote_spanned!(site=> #store::<#index, _, _>(#element, #code)),
            }
        };
        let last = results.iter().enumerate().map(finish).collect();
        let (block, (slots, body)) = (support("Block", site), frame.close(last));
        let node = quote_spanned!(site=> #block::<_, #slots>(#body));
        let Some(ptx) = &self.ptx else { return node };
        let (module, text) =
            (support("Module", site), quote_spanned!(site=> ::core::marker::PhantomData::<__Ptx>));
        let (compiled, element) = match self.program.result {
            Some(result) => (support("CompiledValue", site), Some(self.element(result))),
            None => (support("Compiled", site), None),
        };
        quote_spanned! {site=> {
            #[derive(::core::clone::Clone, ::core::marker::Copy)]
            enum __Ptx {}
            unsafe impl #module for __Ptx {
                const TEXT: &'static ::core::primitive::str = #ptx;
            }
            #compiled(#node, #text, #element)
        }}
    }

    /// The statements before the results, which start with so many loads.
    fn frame(&self, early_loads: usize, results: &[ValueId]) -> Frame<'_> {
        let mut frame = Frame::new(self);
        frame.load_operands(early_loads);
        frame.compute(results);
        frame
    }

    /// How many loads need slots. Each of the rest is used once, in turn, and before the first store.
    fn early_loads(&self, results: &[ValueId]) -> usize {
        let loads = self.program.loads();
        // A value may be an operand of the next, and a chain of those would nest twice as deep.
        if self.program.result.is_some() {
            return loads.len();
        }
        let Frame { trees, loads: mut used, .. } = self.frame(loads.len(), results);
        let mut of_results = results.iter().map(|result| &trees[result].loads);
        used.extend(of_results.next().into_iter().flatten());
        let before_stores = used.len();
        used.extend(of_results.flatten());

        let mut next = before_stores;
        let needs_slot = |&load: &usize| {
            let is_reloaded = loads[load + 1..].iter().any(|later| later.1 == loads[load].1);
            let mut places = (0..used.len()).filter(|&place| used[place] == load);
            match (places.next(), places.next()) {
                (Some(place), None) if place < next && !is_reloaded => next = place,
                _ => return true,
            }
            false
        };
        (0..loads.len()).rfind(needs_slot).map_or(0, |load| load + 1)
    }

    /// The token for a value's element type.
    fn element(&self, value: ValueId) -> syn::Ident {
        local("type", self.program.class(value), self.program.values[value].at.start)
    }
}

impl<'a> Frame<'a> {
    fn new(expander: &'a Expander<'a>) -> Self {
        let (statements, trees, loads) = Default::default();
        Self { expander, first_slot: 0, statements, trees, loads }
    }

    /// Gives every operand a tree. The first `early` get slots, used or not, since all count toward the shape.
    fn load_operands(&mut self, early: usize) {
        let (site, expander) = (Span::mixed_site(), self.expander);
        let loads = expander.program.loads();
        let mut trees = Vec::new();
        for (position, &(read, operand)) in loads.iter().enumerate() {
            let (element, name) = (expander.element(read), local("operand", operand, site));
            let (load, reload) = (support("load", site), support("reload", site));
            let code = match loads[..position].iter().position(|&(_, earlier)| earlier == operand) {
                None => quote_spanned!(site=> #load(#element, &#name)),
                Some(slot) => quote_spanned!(site=> #reload::<#slot, _, _>(#element, &#name)),
            };
            let tree =
                if position < early { self.fill_slot(Tree::leaf(code)) } else { Tree::leaf(code) };
            trees.push(Tree { loads: vec![position], ..tree });
        }
        for (id, value) in expander.program.values.iter().enumerate() {
            if let Kind::Read(operand) = value.kind {
                let load =
                    expander.program.load_of(&loads, id, operand).expect("every read has a load");
                self.trees.insert(id, trees[load].clone());
            }
        }
    }

    /// Gives `results` their trees, and all that they need.
    fn compute(&mut self, results: &[ValueId]) {
        let values = &self.expander.program.values;
        let mut uses = vec![0; values.len()];
        results.iter().for_each(|&result| uses[result] += 1);
        for (id, value) in values.iter().enumerate().rev() {
            if uses[id] > 0 && !self.trees.contains_key(&id) {
                value.kind.args().iter().for_each(|&arg| uses[arg] += 1);
            }
        }
        for (id, value) in values.iter().enumerate() {
            if uses[id] > 0 && !self.trees.contains_key(&id) {
                let tree = self.tree(id);
                // Old elements must be read before the first store.
                let needs_slot = matches!(value.kind, Kind::Old(_))
                    || tree.depth >= MAX_DEPTH
                    || (uses[id] > 1 && tree.depth > 0);
                let tree = if needs_slot { self.fill_slot(tree) } else { tree };
                self.trees.insert(id, tree);
            }
        }
    }

    fn tree(&self, id: ValueId) -> Tree {
        let expander = self.expander;
        let value = &expander.program.values[id];
        let (span, element) = (at(value.at.start), expander.element(id));
        let support = |item| support(item, span);
        let args: Vec<_> = value.kind.args().iter().map(|arg| &self.trees[arg].code).collect();
        let code = match value.kind {
            Kind::Read(_) => unreachable!("operands get their trees first"),
            Kind::Named(arg) => return self.trees[&arg].clone(),
            Kind::Old(index) => {
                let old = support("old");
                quote_spanned!(span=> #old::<#index, _>(#element))
            }
            Kind::Literal(Literal::Float(single, double)) => {
                let (float, single, double) =
                    (support("float"), single.to_bits(), double.to_bits());
                quote_spanned!(span=> #float::<#single, #double, _>(#element))
            }
            Kind::Literal(Literal::Whole(number)) => {
                let whole = support("whole");
                quote_spanned!(span=> #whole::<{ #number }, _>(#element))
            }
            Kind::Call(code, ref operands) => {
                let (call, ops) = (support("call"), support("op"));
                let (op, element) =
                    (format_ident!("{code:?}", span = span), expander.element(operands[0]));
                let missing = vec![quote_spanned!(span=> ()); 3 - args.len()];
                quote_spanned!(span=> #call(#ops::#op, #element #(, #args)* #(, #missing)*))
            }
            Kind::Select(_) => {
                let select = support("Select");
                quote_spanned!(span=> #select(#(#args,)* #element))
            }
            Kind::Cast(arg) => {
                let (cast, from) = (support("cast"), expander.element(arg));
                quote_spanned!(span=> #cast(#from, #element, #(#args)*))
            }
            Kind::Grad(ref grad) => self.derivative(grad, id),
            Kind::Map(..) | Kind::Apply(..) => {
                let function = local("function", id, span);
                quote_spanned!(span=> #function.of(#(#args)*))
            }
        };
        let parts = || value.kind.args().iter().map(|arg| &self.trees[arg]);
        let depth = match value.kind {
            Kind::Grad(_) => MAX_DEPTH,
            _ => parts().map(|part| part.depth + 1).max().unwrap_or(0),
        };
        Tree { code, depth, loads: parts().flat_map(|part| part.loads.clone()).collect() }
    }

    /// A block of its own, whose first slots are filled from this one.
    fn derivative(&self, grad: &Grad, id: ValueId) -> TokenStream {
        let expander = self.expander;
        let span = at(expander.program.values[id].at.start);
        let [seed, import, both, node] =
            ["Seed", "Import", "Both", "Grad"].map(|it| support(it, span));
        let mut inner = Frame::new(expander);
        let mut imports = Vec::new();
        for (slot, value) in grad.imports.iter().enumerate() {
            let (code, element) = (&self.trees[value].code, expander.element(*value));
            imports.push(match grad.seeds.contains(value) {
                true => quote_spanned!(span=> #seed::<_, _, #slot>(#code, #element)),
                false => quote_spanned!(span=> #import::<_, #slot>(#code)),
            });
            inner.trees.insert(*value, self.read_slot(slot));
        }
        inner.first_slot = imports.len();
        inner.compute(&[grad.of]);
        let last = vec![inner.trees[&grad.of].code.clone()];
        let (imports, (slots, body), element) =
            (balanced(&imports, &both), inner.close(last), expander.element(id));
        quote_spanned!(span=> #node::<_, _, _, #slots>(#imports, #body, #element))
    }

    /// Adds a statement that computes a tree once, and gives the tree that reads the result.
    fn fill_slot(&mut self, Tree { code, loads, .. }: Tree) -> Tree {
        let (site, slot) = (Span::mixed_site(), self.first_slot + self.statements.len());
        let fill = support("Let", site);
        self.statements.push(quote_spanned!(site=> #fill::<_, #slot>(#code)));
        self.loads.extend(loads);
        self.read_slot(slot)
    }

    fn read_slot(&self, slot: usize) -> Tree {
        let read = support("Var", Span::mixed_site());
        Tree::leaf(quote_spanned!(Span::mixed_site()=> #read::<#slot>))
    }

    /// The number of slots, and a body of the statements so far and then `last`.
    fn close(mut self, last: Vec<TokenStream>) -> (usize, TokenStream) {
        let slots = self.first_slot + self.statements.len();
        self.statements.extend(last);
        (slots, balanced(&self.statements, &support("Then", Span::mixed_site())))
    }
}
