//! What the lanes of a warp do together. All 32 must reach each of these instructions.

use super::{IntoValue, Kernel, Ty, Value, WARP};

impl Kernel {
    /// The thread's position in its warp, in a block that extends along x only.
    pub fn lane(&self) -> Value<'_> {
        self.thread() & (WARP - 1)
    }

    /// The warp's position in such a block.
    pub fn warp(&self) -> Value<'_> {
        self.thread() >> WARP.ilog2()
    }

    /// Waits for every lane, and makes their stores visible to one another.
    pub fn warp_barrier(&self) {
        self.effect("bar.warp.sync 0xFFFFFFFF;", &[]);
    }
}

impl<'k> Value<'k> {
    /// The value in lane `lane`. Shuffles move any type.
    pub fn shuffle(self, lane: impl IntoValue<'k>) -> Self {
        self.exchange("shfl.sync.idx.b32 $0, $1, $2, 31, 0xFFFFFFFF;", lane)
    }

    /// The value in the lane whose number differs in the bits of `mask`.
    pub fn shuffle_xor(self, mask: impl IntoValue<'k>) -> Self {
        self.exchange("shfl.sync.bfly.b32 $0, $1, $2, 31, 0xFFFFFFFF;", mask)
    }

    /// The value `distance` lanes lower, or the lane's own before the start.
    pub fn shuffle_up(self, distance: impl IntoValue<'k>) -> Self {
        self.exchange("shfl.sync.up.b32 $0, $1, $2, 0, 0xFFFFFFFF;", distance)
    }

    /// A `U32` with a bit for each lane in which this `Bool` holds.
    pub fn ballot(self) -> Self {
        let k = self.kernel;
        k.read("vote.sync.ballot.b32 $0, $1, 0xFFFFFFFF;", Ty::U32, &[k.in_register(self)])
    }

    /// The last lane of a [`ballot`](Self::ballot) that has any.
    pub fn highest_bit(self) -> Self {
        self.kernel.pure("bfind.u32", Ty::U32, &[self])
    }

    fn exchange(self, text: &'static str, lane: impl IntoValue<'k>) -> Self {
        let (k, ty) = (self.kernel, self.ty());
        let lane = lane.or_typed(k, Ty::U32).to(Ty::U32);
        let word = |word| k.read(text, Ty::U32, &[k.in_register(word), lane]);
        match ty.bits() {
            64 => {
                let bits = self.reinterpret(Ty::U64);
                let halves = [word(bits.to(Ty::U32)), word((bits >> 32).to(Ty::U32))];
                k.pure("mov.b64 $0, {$1, $2};", ty, &halves)
            }
            32 => word(self).reinterpret(ty),
            _ => word(self.to(Ty::U32)).to(ty),
        }
    }
}
