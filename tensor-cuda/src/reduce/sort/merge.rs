//! Merges pairs of runs. A binary search tells each thread where its share starts in both.

use super::entry::{Runs, SHARE, Variant, choose};
use tensor_ir::ptx::{Kernel, Pointer, Value};

/// Writes the kernel. The first run of a pair has the lower indices, so it wins between equal ranks.
pub fn build<'k>(k: &'k Kernel, variant: Variant) {
    let (from, to) = (Runs::declare(k, variant), Runs::declare(k, variant));
    let [shares, len, span] = ["shares", "len", "span"].map(|name| k.param(name, variant.ty));
    let (arrays, pitch) = (from.arrays.map(Pointer::read_only), from.pitch.value);

    k.grid_stride(shares, |share| {
        let (number, place) = to.pitch.div_rem(share * SHARE);
        let (line, pair) = to.count.div_rem(number);
        let [first_len, second_len] =
            [pair * 2, pair * 2 + 1].map(|run| (len - (run * span).min(len)).min(pitch));
        let first = line.mul_add(from.count.value, pair * 2) * pitch;
        let second = first + pitch;
        k.if_(place.lt(first_len + second_len), || {
            // How many of the entries before `place` are the first run's.
            let (low, high) = (k.var(place - place.min(second_len)), k.var(place.min(first_len)));
            k.while_(
                || low.get().lt(high.get()),
                || {
                    let middle = (low.get() + high.get()) >> 1;
                    let [own, other] = [first + middle, second + place - 1 - middle]
                        .map(|at| arrays[0].at(at).load());
                    low.set(own.le(other).select(middle + 1, low.get()));
                    high.set(own.le(other).select(high.get(), middle));
                },
            );
            let load = |at: Value<'k>, end: Value<'k>| {
                arrays.map(|array| array.at(at).when(at.lt(end)).load())
            };
            let (a_end, b_end) = (first + first_len, second + second_len);
            let (mut a_at, mut b_at) = (first + low.get(), second + place - low.get());
            let (mut a, mut b) = (load(a_at, a_end), load(b_at, b_end));
            let merged = [(); SHARE].map(|()| {
                let takes_a = a_at.lt(a_end) & (b_at.ge(b_end) | a[0].le(b[0]));
                let taken = choose(takes_a, a, b);
                (a_at, b_at) = (takes_a.select(a_at + 1, a_at), takes_a.select(b_at, b_at + 1));
                let next = load(takes_a.select(a_at, b_at), takes_a.select(a_end, b_end));
                (a, b) = (choose(takes_a, next, a), choose(takes_a, b, next));
                taken
            });
            to.store_share(share * SHARE, &merged);
        });
    });
}
