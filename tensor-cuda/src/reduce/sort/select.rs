//! Finds the first few entries of a span with one warp, whose lanes hold the best so far in order.
//! Most elements only have to be compared with the last that is wanted.

use super::THREADS;
use super::entry::{Runs, Variant, choose, greatest, input, precedes, read};
use tensor_ir::ptx::{Kernel, Ty, Var, WARP};

/// The loads that a lane has in flight.
const LOADS: usize = 4;

/// Writes the kernel. Only the first `kept` entries of a run are sure to be the span's first.
pub fn build(k: &Kernel, variant: Variant) {
    let (ty, element, runs) = (variant.ty, input(k, variant), Runs::declare(k, variant));
    let [total, len] = ["total", "len"].map(|name| k.param(name, ty));
    let is_descending = k.param("is_descending", Ty::Bool);
    let (span, kept) = (k.param("span", ty), k.param("kept", Ty::U32));
    let (lanes, lane) = (WARP as usize, k.lane().to(ty));
    let first = k.block().to(ty) * (THREADS / lanes) + k.warp().to(ty);

    k.for_(first, total, k.blocks().to(ty) * (THREADS / lanes), |number| {
        let (line, run) = runs.count.div_rem(number);
        let (start, end) = (run * span, (run * span + span).min(len));
        let [best, last] =
            [(); 2].map(|()| variant.entry().map(|dtype| k.var(greatest(k.literal(dtype, 0)))));
        k.for_(start, end, LOADS * lanes, |start| {
            let entries: [_; LOADS] = std::array::from_fn(|load| {
                let index = start + lane + load * lanes;
                (read(element(line, index), index, index.lt(end), is_descending), index.lt(end))
            });
            for (entry, is_real) in entries {
                let is_wanted = || is_real & precedes(entry, last.map(Var::get));
                let waiting = k.var(is_wanted().ballot());
                k.while_(
                    || waiting.get().ne(0),
                    || {
                        let source = waiting.get().highest_bit();
                        let (new, own) =
                            (entry.map(|part| part.shuffle(source)), best.map(Var::get));
                        let below = own.map(|part| part.shuffle_up(1u32));
                        let incoming = choose(precedes(new, below) & lane.ne(0), below, new);
                        let own = choose(precedes(new, own), incoming, own);
                        for part in 0..2 {
                            best[part].set(own[part]);
                            last[part].set(own[part].shuffle(kept - 1));
                        }
                        waiting.set((is_wanted() & k.lane().lt(source)).ballot());
                    },
                );
            }
        });
        let (at, has_room) = (number.mul_add(runs.pitch.value, lane), lane.lt(runs.pitch.value));
        for (array, part) in runs.arrays.iter().zip(best) {
            array.at(at).when(has_room).store(part.get());
        }
    });
}
