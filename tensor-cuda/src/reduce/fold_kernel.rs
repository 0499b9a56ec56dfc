//! The kernel of a reduction.
//!
//! A block is cut into *teams*, each of which folds one *span* of the values of one result. Every
//! thread folds its share in runs; the team then merges by shuffles, and across warps through
//! shared memory. The values are an expression's, or the states that an earlier launch left.
//! Along dense rows a thread takes several adjacent values at a time, in one access if it can.

use super::THREADS;
use super::folder::{Folder, Read, Values, get, set};
use super::packing::Packing;
use tensor_core::DType;
use tensor_core::reduce::backend::Stages;
use tensor_ir::Formula;
use tensor_ir::ptx::{Kernel, Pointer, Ty, Value, Var, WARP};

/// The most slots of a state that are in shared memory at once, of which they take up to 32 KiB.
const TURN: usize = 16;

/// Given the number of a result and its coordinates, gives the way to its values.
type Reader<'k> = Box<dyn Fn(Value<'k>, &[Value<'k>]) -> Box<Read<'k, 'k>> + 'k>;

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
        merge_team(&folder, &state, &exchange, team.like(1) << member_shift, team << member_shift);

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

/// Gives each team's first member the team's state. Members differ in the bits of their thread
/// numbers from `lowest` and below `end`.
fn merge_team<'k>(
    folder: &Folder<'k, '_>,
    state: &[Var<'k>],
    exchange: &[Pointer<'k>],
    lowest: Value<'k>,
    end: Value<'k>,
) {
    let k = folder.k;
    let distance = k.var(lowest);
    k.while_(
        || distance.get().lt(end),
        || {
            let (own, bit) = (get(state), distance.get());
            let other = folder.variables(own.clone());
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
            set(state, folder.apply(&folder.stages.merge, &[&own, &get(&other)]));
            distance.set(bit << 1);
        },
    );
}
