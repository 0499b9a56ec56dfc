//! The kernel of a chain.
//!
//! A *team* of adjacent threads takes each line through all the steps. If the line fits in their
//! registers it is loaded once, and what two steps have in common is computed once. Otherwise each
//! step reads it again, mostly from the cache.

use super::THREADS;
use super::folder::{Batch, Folder, Values, get};
use super::packing::Packing;
use smallvec::SmallVec;
use std::collections::HashMap;
use tensor_core::DType;
use tensor_core::reduce::backend::Erased;
use tensor_ir::Formula;
use tensor_ir::ptx::{Kernel, Pointer, Shape, Strides, Ty, Value, WARP};

/// Where an operand of a step is, by its number among its kind.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Place {
    Tensor(usize),
    Temporary(usize),
    Scalar(usize),
}

/// A step, with the places of its operands.
#[derive(Hash)]
pub struct Wiring<'a> {
    pub formula: &'a Formula,
    pub reducer: Option<&'a Erased>,
    pub inputs: SmallVec<[Place; 8]>,
    pub outputs: SmallVec<[Place; 2]>,
    /// Whether its outputs have one element for each line.
    pub is_per_line: bool,
}

#[derive(Clone, Copy, Hash)]
pub struct Tensor {
    pub dtype: DType,
    /// Whether it has more than one element for each line.
    pub varies: bool,
}

#[derive(Clone, Copy, Hash)]
pub struct Team {
    /// A power of two.
    pub size: usize,
    /// The packs that each thread holds, if those make a line. All that start before a thread's last
    /// four values exist.
    pub held: Option<usize>,
}

/// What the instructions depend on.
#[derive(Clone, Copy, Hash)]
pub struct Variant<'a> {
    pub steps: &'a [Wiring<'a>],
    pub tensors: &'a [Tensor],
    pub scalars: &'a [DType],
    pub team: Team,
    pub packing: Packing,
    /// The number of axes across the lines, and along them.
    pub ranks: [usize; 2],
    pub ty: Ty,
}

/// Writes the kernel. [`chain`](super::chain) gives its parameters their values, in this order.
pub fn build<'k>(k: &'k Kernel, variant: Variant<'k>) {
    let Variant { steps, team, ranks, ty, .. } = variant;
    let [lines, count] = ["lines", "count"].map(|name| k.param(name, ty));
    let divisor = k.param("divisor", Ty::F64);
    let [across, along] = ranks.map(|rank| k.shape(ty, rank));
    let tensors = Vec::from_iter(variant.tensors.iter().enumerate().map(|(number, tensor)| {
        let is_written = steps.iter().any(|step| step.outputs.contains(&Place::Tensor(number)));
        let first =
            if is_written { k.output("to", tensor.dtype) } else { k.input("from", tensor.dtype) };
        (first, ranks.map(|rank| k.strides(ty, rank)))
    }));
    let scalars = variant.scalars.iter().enumerate();
    let scalars: HashMap<_, _> = scalars
        .map(|(number, &dtype)| (Place::Scalar(number), k.scalar("scalar", dtype)))
        .collect();

    let threads = team.size.max(THREADS);
    let teams = threads / team.size;
    k.max_threads(threads as u32);
    if team.held.is_none() && threads > THREADS {
        k.least_blocks(1);
    }
    k.for_(k.block().to(ty) * teams, lines, k.blocks().to(ty) * teams, |first| {
        let wanted = first + (k.thread() / team.size).to(ty);
        // A team without a line repeats the last one, so that it can reach every barrier.
        let position = across.coordinates(wanted.min(lines - 1));
        let start = |(first, [across, along]): &(Pointer<'k>, [Strides<'k>; 2])| {
            (first.at(across.offset(&position)), along.clone())
        };
        let mut line = Line {
            k,
            variant,
            count,
            along: along.clone(),
            is_real: wanted.lt(lines) | (teams == 1),
            member: k.thread() % team.size,
            tensors: tensors.iter().map(start).collect(),
            fixed: scalars.clone(),
            held: HashMap::new(),
        };
        for step in steps {
            line.load(step);
            match step.reducer {
                Some(reducer) => line.reduce(step, reducer, divisor),
                None if step.is_per_line => {
                    line.settle(step, line.compute(step, line.first()).swap_remove(0))
                }
                None => line.map(step),
            }
        }
        if team.size > WARP as usize {
            // The next line's states go to the same shared memory.
            k.barrier();
        }
    });
}

/// One thread's view of a line.
struct Line<'k> {
    k: &'k Kernel,
    variant: Variant<'k>,
    count: Value<'k>,
    along: Shape<'k>,
    is_real: Value<'k>,
    member: Value<'k>,
    /// Each tensor's first element of the line, and its strides along it.
    tensors: Vec<(Pointer<'k>, Strides<'k>)>,
    /// The operands that are the same all along the line.
    fixed: HashMap<Place, Value<'k>>,
    /// This thread's elements of each other tensor, if it holds them.
    held: HashMap<usize, Values<'k>>,
}

/// One of a thread's packs.
#[derive(Clone, Copy)]
struct Pack<'k> {
    /// The position in the line of its first value.
    index: Value<'k>,
    exists: Value<'k>,
    /// Its number, if it is held.
    number: Option<usize>,
}

impl<'k> Line<'k> {
    /// The pack at `index`, which exists.
    fn pack(&self, index: Value<'k>) -> Pack<'k> {
        Pack { index, exists: self.k.constant(Ty::Bool, true), number: None }
    }

    fn first(&self) -> Pack<'k> {
        self.pack(self.member.to(self.variant.ty) * self.variant.packing.lanes)
    }

    /// The values from one of a thread's packs to its next.
    fn pitch(&self) -> usize {
        self.variant.team.size * self.variant.packing.lanes
    }

    fn held_packs(&self) -> Option<Vec<Pack<'k>>> {
        let (packs, lanes) = (self.variant.team.held?, self.variant.packing.lanes);
        let pack = |number: usize| {
            let index = self.first().index + number * self.pitch();
            let exists = index.lt(self.count) | ((packs - number - 1) * lanes >= 4);
            Pack { index, exists, number: Some(number) }
        };
        Some((0..packs).map(pack).collect())
    }

    fn address(&self, tensor: usize, pack: Pack<'k>) -> Pointer<'k> {
        let (first, strides) = &self.tensors[tensor];
        first.at(strides.offset(&self.along.coordinates(pack.index))).when(pack.exists)
    }

    /// Loads those inputs of `step` that stay in registers, unless an earlier step has.
    fn load(&mut self, step: &Wiring) {
        for &place in &step.inputs {
            let Place::Tensor(tensor) = place else { continue };
            if !self.variant.tensors[tensor].varies {
                self.fixed.entry(place).or_insert_with(|| self.tensors[tensor].0.load());
            } else if let Some(packs) =
                self.held_packs().filter(|_| !self.held.contains_key(&tensor))
            {
                let load = |pack| self.variant.packing.load(tensor, self.address(tensor, pack));
                self.held.insert(tensor, packs.into_iter().flat_map(load).collect());
            }
        }
    }

    /// The outputs of the step's formula, for each value of a pack.
    fn compute(&self, step: &Wiring, pack: Pack<'k>) -> Vec<Values<'k>> {
        let packing @ Packing { lanes, .. } = self.variant.packing;
        let inputs = Vec::from_iter(step.inputs.iter().map(|place| {
            match (self.fixed.get(place), *place, pack.number) {
                (Some(&value), ..) => vec![value; lanes],
                (_, Place::Tensor(tensor), Some(number)) => {
                    self.held[&tensor][number * lanes..][..lanes].to_vec()
                }
                (_, Place::Tensor(tensor), None) => {
                    packing.load(tensor, self.address(tensor, pack))
                }
                _ => unreachable!("a temporary is written before it is read"),
            }
        }));
        let lane = |lane: usize| Vec::from_iter(inputs.iter().map(|input| input[lane]));
        (0..lanes).map(|at| self.k.formula(step.formula, &lane(at), &[])).collect()
    }

    /// Gives the outputs of `step` their one value for this line.
    fn settle(&mut self, step: &Wiring, values: Values<'k>) {
        for (&place, value) in step.outputs.iter().zip(values) {
            match place {
                Place::Tensor(tensor) => {
                    self.tensors[tensor].0.when(self.is_real & self.member.eq(0)).store(value)
                }
                _ => _ = self.fixed.insert(place, value),
            }
        }
    }

    fn map(&self, step: &Wiring) {
        let [Place::Tensor(output)] = step.outputs[..] else {
            unreachable!("a map has one output")
        };
        // All are computed before any is stored, so that their loads are in flight together.
        let write = |packs: Vec<Pack<'k>>| {
            let results =
                Vec::from_iter(packs.iter().map(|&pack| self.compute(step, pack).concat()));
            for (pack, values) in packs.into_iter().zip(results) {
                self.variant.packing.store(self.address(output, pack).when(self.is_real), &values);
            }
        };
        match self.held_packs() {
            Some(packs) => write(packs),
            None => self.k.for_(self.first().index, self.count, 2 * self.pitch(), |index| {
                let next = index + self.pitch();
                write(vec![
                    self.pack(index),
                    Pack { exists: next.lt(self.count), ..self.pack(next) },
                ]);
            }),
        }
    }

    fn reduce(&mut self, step: &'k Wiring, reducer: &Erased, divisor: Value<'k>) {
        let (stages, first) = (&(reducer.stages)(), self.first().index);
        let (team, lanes) = (self.count.like(self.variant.team.size), self.variant.packing.lanes);
        let folder = Folder { k: self.k, stages, source: Some(step.formula), team, lanes };
        let state = match self.held_packs() {
            Some(packs) => {
                let values = |pack: Pack<'k>| {
                    self.compute(step, pack).into_iter().map(move |value| (pack.exists, value))
                };
                folder.fold_batch(first, &packs.into_iter().flat_map(values).collect::<Batch>())
            }
            None => {
                get(&folder.fold(first, self.count, &|index| self.compute(step, self.pack(index))))
            }
        };
        let state = self.merge_team(&folder, &reducer.slots, state);
        self.settle(
            step,
            folder.apply(&stages.finish, &[&state, &vec![divisor; step.outputs.len()]]),
        );
    }

    /// Gives every member the team's state.
    fn merge_team(
        &self,
        folder: &Folder<'k, '_>,
        slots: &[DType],
        state: Values<'k>,
    ) -> Values<'k> {
        let (k, size, warp) = (self.k, self.variant.team.size, WARP as usize);
        let among = |lanes: usize, state: Values<'k>| {
            (0..lanes.ilog2()).fold(state, |own, level| {
                let other = Vec::from_iter(own.iter().map(|slot| slot.shuffle_xor(1u32 << level)));
                folder.apply(&folder.stages.merge, &[&own, &other])
            })
        };
        // Each lane merges in its own order, which may change the bits.
        let of_first = |state: Values<'k>| -> Values<'k> {
            let first = k.lane() & !(size.min(warp) - 1);
            state
                .into_iter()
                .map(|slot| if size > 1 { slot.shuffle(first) } else { slot })
                .collect()
        };
        let state = among(size.min(warp), state);
        if size <= warp {
            return of_first(state);
        }
        let warps = size / warp;
        let arrays =
            Vec::from_iter(slots.iter().map(|&dtype| k.shared(dtype, size.max(THREADS) / warp)));
        arrays
            .iter()
            .zip(state)
            .for_each(|(array, slot)| array.at(k.warp()).when(k.lane().eq(0)).store(slot));
        k.barrier();
        let neighbour = (k.warp() & !(warps - 1)) | (k.thread() % warps);
        of_first(among(warps, arrays.iter().map(|array| array.at(neighbour).load()).collect()))
    }
}
