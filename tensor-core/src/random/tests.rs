//! What no seed can be made to reach: chosen counters, and chosen random bits.

use super::draw::Distribution;
use super::value::{Value, Word};
use super::{continuous, discrete, philox};
use crate::engine::job;
use crate::engine::node::{Evaluator, Facts};
use crate::engine::nodes::node;
use crate::{Element, Float, Tensor, f16};
use std::marker::PhantomData;

/// Hands a distribution these words in place of random ones.
#[derive(Clone, Copy)]
struct Given<T, X>([u32; 4], X, PhantomData<T>);

node! {
    [T: Element, X: Distribution<T>] Given<T, X>, Facts::of::<i64>(1),
    |self, machine, _| {
        let words = self.0.map(|word| Value::scalar(machine, word as i32));
        self.1.store(machine, words);
        words[0].into_reg()
    }
}

fn values<T: Element, const N: usize>(
    words: [u32; 4],
    distribution: impl Distribution<T>,
) -> [T; N] {
    let mut outputs = [(); N].map(|()| Tensor::<T>::zeros([]));
    let destinations = outputs.each_mut().map(|output| output.destination());
    job::assign(destinations, &Given(words, distribution, PhantomData)).unwrap();
    outputs.map(|output| output.item())
}

/// Takes its words as a counter, and stores the block.
#[derive(Clone, Copy)]
struct Keyed(u64);

impl Distribution<i32> for Keyed {
    const VALUES: usize = 4;
    const COST: u32 = 1;

    fn store<'n, M: Evaluator<'n>>(&self, machine: &M, counter: [Word<'_, M>; 4]) {
        let block = philox::Keys::new(self.0).block(machine, counter);
        block.into_iter().enumerate().for_each(|(output, word)| word.store::<i32>(output));
    }
}

/// They are the known-answer tests of Random123.
#[test]
fn philox_gives_the_published_vectors() {
    for (counter, key, block) in [
        ([0; 4], 0, [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
        ([!0; 4], !0, [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd]),
        (
            [0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344],
            0x299f31d0_a4093822,
            [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1],
        ),
    ] {
        assert_eq!(values::<i32, 4>(counter, Keyed(key)).map(|word| word as u32), block);
    }
}

fn extreme_bits_stay_in_range<T: Float, const N: usize>() {
    let real = <T::Real as Float>::from_f64;
    for words in [[0; 4], [!0; 4], [0, !0, 0, !0], [0, 0, !0, !0], [!0, !0, 0, 0]] {
        let check = |values: [T; N], range: std::ops::Range<f64>| {
            assert!(values.iter().all(|x| range.contains(&x.to_f64())), "{words:?}: {values:?}");
        };
        // Far inside the largest finite value, which an infinity would have been turned into.
        check(values(words, continuous::normal(real(0.0), real(1.0)).unwrap()), -9.0..9.0);
        check(values(words, continuous::gumbel(real(0.0), real(1.0)).unwrap()), -4.0..37.0);
        check(values(words, continuous::uniform(real(0.0), real(1.0)).unwrap()), 0.0..1.0);
        check(values(words, continuous::uniform(real(5.0), real(6.0)).unwrap()), 5.0..6.0);
    }
}

#[test]
fn bits_that_are_all_zeros_or_all_ones_give_values_in_range() {
    extreme_bits_stay_in_range::<f32, 4>();
    extreme_bits_stay_in_range::<f64, 2>();
    extreme_bits_stay_in_range::<f16, 4>();
}

#[test]
fn certain_and_impossible_outcomes_hold_for_all_bits() {
    let words = [0, !0, 1 << 31, !0 >> 1];
    assert_eq!(values(words, discrete::bernoulli::<bool>(0.0).unwrap()), [false; 4]);
    assert_eq!(values(words, discrete::bernoulli::<bool>(1.0).unwrap()), [true; 4]);
}
