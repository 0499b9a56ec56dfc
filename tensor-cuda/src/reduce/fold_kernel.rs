//! The kernel of a reduction.
//!
//! A block is cut into *teams*, each of which folds one *span* of the values of one result. Every
//! thread folds its share in runs; the team then merges by shuffles, and across warps through
//! shared memory. The values are an expression's, or the states that an earlier launch left.
//! Along dense rows a thread takes several adjacent values at a time, in one access if it can.

use super::THREADS;
use tensor_core::DType;
use tensor_core::reduce::backend::Stages;
use tensor_ir::Formula;
use tensor_ir::ptx::{Kernel, Pointer, Ty, Value, Var, WARP};

/// The most values that a thread accumulates one after another.
pub const RUN: usize = 32;
/// The most slots of a state that are in shared memory at once, of which they take up to 32 KiB.
const TURN: usize = 16;

type Values<'k> = Vec<Value<'k>>;
/// Given the number of a value, gives it and the rest of its [`Packing`].
type Read<'k> = Box<dyn Fn(Value<'k>) -> Vec<Values<'k>> + 'k>;
/// Given the number of a result and its coordinates, gives the way to its values.
type Reader<'k> = Box<dyn Fn(Value<'k>, &[Value<'k>]) -> Read<'k> + 'k>;

/// How many adjacent values a thread takes at once.
#[derive(Clone, Copy, Hash)]
pub struct Packing {
    /// A power of two that divides the number of values. It decides the order of the sum, so it
    /// never depends on an address.
    pub lanes: usize,
    /// A bit for each tensor that is dense along the values. The others are broadcast along them.
    pub dense: u32,
    /// Whether every pack of those tensors is aligned for one access.
    pub is_aligned: bool,
}

impl Packing {
    /// One at a time, with any strides.
    pub const SINGLE: Self = Self { lanes: 1, dense: 0, is_aligned: false };

    /// The elements from `first` on, of the tensor with this position.
    fn load<'k>(self, tensor: usize, first: Pointer<'k>) -> Values<'k> {
        match self.dense.unbounded_shr(tensor as u32) & 1 {
            0 => vec![first.load(); self.lanes],
            _ if self.is_aligned => first.load_vector(self.lanes),
            _ => (0..self.lanes).map(|lane| first.at(lane).load()).collect(),
        }
    }
}

/// Whether a formula leaves enough registers to have several loads in flight.
pub fn is_short(formula: &Formula) -> bool {
    formula.steps.len() <= 16
}

/// What the instructions depend on, besides the reducer.
#[derive(Clone, Copy, Hash)]
pub struct Variant<'a> {
    /// The expression and the number of reduced axes, or none to read states.
    pub source: Option<(&'a Formula, usize)>,
    /// The types of the results, or none to write states.
    pub results: Option<&'a [DType]>,
    pub packing: Packing,
    pub kept_rank: usize,
    pub ty: Ty,
}

/// Writes the kernel. [`fold`](super::fold) gives its parameters their values, in this order.
pub fn build<'k>(k: &'k Kernel, variant: Variant<'k>, stages: &Stages, slots: &[DType]) {
    let Variant { source, results, packing, kept_rank, ty } = variant;
    let [units, outputs, count, span] =
        ["units", "outputs", "count", "span"].map(|name| k.param(name, ty));
    let spans = k.divisor("spans", ty);
    let [team, member_shift, teams, team_shift] =
        ["team", "member_shift", "teams", "team_shift"].map(|name| k.param(name, Ty::U32));
    let kept = k.shape(ty, kept_rank);
    let reader = match source {
        Some((formula, rank)) => expression_reader(k, formula, packing, [kept_rank, rank], ty),
        None => state_reader(k, slots, count),
    };
    let targets: Vec<_> =
        results.unwrap_or(slots).iter().map(|&dtype| k.output("to", dtype)).collect();
    let finishing: Vec<_> = (results.into_iter().flatten())
        .map(|_| (k.strides(ty, kept_rank), k.param("divisor", Ty::F64)))
        .collect();
    let exchange = shared_arrays(k, slots);

    let member = (k.thread() >> member_shift) & (team - 1);
    let own_team = (k.thread() >> team_shift) & (teams - 1);
    let (source, lanes) = (source.map(|(formula, _)| formula), packing.lanes);
    let folder = Folder { k, stages, source, team: team.to(ty), lanes };
    k.for_(k.block().to(ty), units, k.blocks().to(ty), |unit| {
        let (group, part) = spans.div_rem(unit);
        let wanted = group.mul_add(teams.to(ty), own_team.to(ty));
        // A team without a result repeats the last one, so that it can reach every barrier.
        let output = wanted.min(outputs - 1);
        let coordinates = kept.coordinates(output);
        let start = part * span;
        let state = folder.fold(
            start + member.to(ty) * lanes,
            (start + span).min(count),
            &reader(output, &coordinates),
        );
        folder.merge_team(&state, &exchange, team.like(1) << member_shift, team << member_shift);

        k.if_(member.eq(0) & wanted.lt(outputs), || {
            let state = get(&state);
            if results.is_none() {
                let at = output.mul_add(spans.value, part);
                return targets.iter().zip(state).for_each(|(to, slot)| to.at(at).store(slot));
            }
            let divisors: Values = finishing.iter().map(|&(_, divisor)| divisor).collect();
            let values = folder.apply(&stages.finish, &[&state, &divisors]);
            for ((to, (strides, _)), value) in targets.iter().zip(&finishing).zip(values) {
                to.at(strides.offset(&coordinates)).store(value);
            }
        });
    });
}

/// An element of each slot for each thread. Slots that are a [`TURN`] apart use the same memory.
fn shared_arrays<'k>(k: &'k Kernel, slots: &[DType]) -> Vec<Pointer<'k>> {
    let widest = |first| slots.iter().skip(first).step_by(TURN).max_by_key(|dtype| dtype.size());
    let arrays: Vec<_> = (0..TURN).map_while(widest).map(|&ty| k.shared(ty, THREADS)).collect();
    arrays.iter().cycle().zip(slots).map(|(array, &dtype)| array.cast(dtype)).collect()
}

fn expression_reader<'k>(
    k: &'k Kernel,
    formula: &'k Formula,
    packing: Packing,
    [kept_rank, rank]: [usize; 2],
    ty: Ty,
) -> Reader<'k> {
    let reduced = k.shape(ty, rank);
    let operands = k.operands(&formula.inputs);
    let tensors = operands.iter().filter(|operand| operand.pointer.is_some());
    let walks: Vec<_> = tensors.map(|_| (k.strides(ty, kept_rank), k.strides(ty, rank))).collect();
    Box::new(move |_, kept| {
        let rows: Vec<_> =
            walks.iter().map(|(across, along)| (across.offset(kept), along.clone())).collect();
        let (operands, reduced) = (operands.clone(), reduced.clone());
        Box::new(move |index| {
            let (at, mut rows) = (reduced.coordinates(index), rows.iter().enumerate());
            let mut load = |pointer: Pointer<'k>| {
                let (tensor, (start, along)) = rows.next().expect("each tensor has strides");
                packing.load(tensor, pointer.at(*start + along.offset(&at)))
            };
            let inputs: Vec<_> =
                operands.iter().map(|operand| operand.read(packing.lanes, &mut load)).collect();
            let lane = |lane: usize| inputs.iter().map(|input| input[lane]).collect::<Values>();
            (0..packing.lanes).map(|at| k.formula(formula, &lane(at), &[])).collect()
        })
    })
}

fn state_reader<'k>(k: &'k Kernel, slots: &[DType], count: Value<'k>) -> Reader<'k> {
    let arrays: Vec<_> = slots.iter().map(|&dtype| k.input("from", dtype)).collect();
    Box::new(move |output, _| {
        let rows: Vec<_> = arrays.iter().map(|array| array.at(output * count)).collect();
        Box::new(move |index| vec![rows.iter().map(|row| row.at(index).load()).collect()])
    })
}

struct Folder<'k, 's> {
    k: &'k Kernel,
    stages: &'s Stages,
    /// The expression, unless the values are states.
    source: Option<&'k Formula>,
    /// The threads in a team, which is how far apart one thread's packs are.
    team: Value<'k>,
    /// The values in a pack.
    lanes: usize,
}

impl<'k> Folder<'k, '_> {
    fn apply(&self, stage: &Formula, arguments: &[&[Value<'k>]]) -> Values<'k> {
        self.k.formula(stage, &arguments.concat(), &[])
    }

    fn variables(&self, values: Values<'k>) -> Vec<Var<'k>> {
        values.into_iter().map(|value| self.k.var(value)).collect()
    }

    /// One thread's state for its values from `first` and below `end`.
    fn fold(&self, first: Value<'k>, end: Value<'k>, read: &Read<'k>) -> Vec<Var<'k>> {
        let Self { k, stages, source, team, lanes } = *self;
        // Several loads in flight hide their latency, unless the formula needs the registers.
        let packs = if source.is_some_and(is_short) { (4 / lanes).max(2) } else { 1 };
        let total = self.variables(self.apply(&stages.identity, &[]));
        k.for_(first, end, team * RUN, |start| {
            let zeros = |formula: &Formula| -> Values<'k> {
                formula.outputs.iter().map(|output| k.literal(output.dtype, 0)).collect()
            };
            let run = self.variables(match source {
                Some(formula) => self.apply(&stages.begin, &[&zeros(formula)]),
                None => self.apply(&stages.identity, &[]),
            });
            let step = k.var(k.constant(Ty::I32, 0));
            k.for_(start, (start + team * RUN).min(end), team * (packs * lanes), |index| {
                let mut batch = Vec::new();
                for at in (0..packs).map(|ahead| index + team * (ahead * lanes)) {
                    let pack = read(at.lt(end).select(at, index));
                    batch.extend(pack.into_iter().map(|values| (at.lt(end), values)));
                }
                let (mut state, first_step) = (get(&run), step.get());
                if source.is_some() {
                    state = select(
                        first_step.eq(0),
                        &self.apply(&stages.begin, &[&batch[0].1]),
                        &state,
                    );
                }
                for (ahead, (is_real, values)) in batch.iter().enumerate() {
                    let next = match source {
                        Some(_) => {
                            self.apply(&stages.accumulate, &[&state, values, &[first_step + ahead]])
                        }
                        None => self.apply(&stages.merge, &[&state, values]),
                    };
                    state = if ahead < lanes { next } else { select(*is_real, &next, &state) };
                }
                set(&run, state);
                step.set(first_step + batch.len());
            });
            let closed = match source {
                Some(_) => {
                    self.apply(&stages.close, &[&get(&run), &[start.to(Ty::I64), team.to(Ty::I64)]])
                }
                None => get(&run),
            };
            set(&total, self.apply(&stages.merge, &[&get(&total), &closed]));
        });
        total
    }

    /// Gives each team's first member the team's state. Members differ in the bits of their thread
    /// numbers from `lowest` and below `end`.
    fn merge_team(
        &self,
        state: &[Var<'k>],
        exchange: &[Pointer<'k>],
        lowest: Value<'k>,
        end: Value<'k>,
    ) {
        let k = self.k;
        let distance = k.var(lowest);
        k.while_(
            || distance.get().lt(end),
            || {
                let (own, bit) = (get(state), distance.get());
                let other = self.variables(own.clone());
                k.if_else(
                    bit.lt(WARP),
                    || set(&other, own.iter().map(|slot| slot.shuffle_xor(bit)).collect()),
                    || {
                        let turns = exchange.chunks(TURN).zip(own.chunks(TURN));
                        for ((arrays, own), other) in turns.zip(other.chunks(TURN)) {
                            let stores = arrays.iter().zip(own);
                            stores.for_each(|(to, &slot)| to.at(k.thread()).store(slot));
                            k.barrier();
                            let loads = arrays.iter().map(|from| from.at(k.thread() ^ bit).load());
                            set(other, loads.collect());
                            k.barrier();
                        }
                    },
                );
                set(state, self.apply(&self.stages.merge, &[&own, &get(&other)]));
                distance.set(bit << 1);
            },
        );
    }
}

fn get<'k>(variables: &[Var<'k>]) -> Values<'k> {
    variables.iter().map(|variable| variable.get()).collect()
}

fn set<'k>(variables: &[Var<'k>], values: Values<'k>) {
    variables.iter().zip(values).for_each(|(variable, value)| variable.set(value));
}

fn select<'k>(mask: Value<'k>, yes: &[Value<'k>], no: &[Value<'k>]) -> Values<'k> {
    yes.iter().zip(no).map(|(&yes, &no)| mask.select(yes, no)).collect()
}
