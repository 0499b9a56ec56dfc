//! The parts of the kernel builder that elementwise kernels do not use, and the judges themselves.
#![allow(unsafe_code)]

use crate::harness::{gpu, ptxas, run_kernel};
use std::fmt::Write;
use tensor_core::DType;
use tensor_core::prelude::*;
use tensor_ir::ptx::{Arguments, HEADER, Kernel, Pointer, Ty};

/// Runs one block of `threads` on `words`, in place.
fn on_words(
    words: Vec<i64>,
    threads: u32,
    more: impl FnOnce(&mut Arguments),
    build: impl for<'k> FnOnce(&'k Kernel, Pointer<'k>),
) -> Vec<i64> {
    let gpu = gpu();
    let (mut words, mut arguments) =
        (Tensor::from(words).to_device(&gpu).unwrap(), Arguments::new());
    more(arguments.pointer(words.as_mut_ptr().cast()));
    // SAFETY: the kernels below stay within their words.
    unsafe {
        run_kernel(&gpu, [1, threads], &arguments, |k| build(k, k.output("words", DType::I64)))
    };
    words.to_vec()
}

#[test]
fn division_by_magic_numbers_is_exact_up_to_the_top_bit() {
    for ty in [Ty::U32, Ty::U64] {
        let top = i64::MAX >> (64 - ty.bits());
        for divisor in [1, 2, 3, 7, 641, 1 << 16, top / 3, top / 2 + 2, top] {
            let edges = [0, divisor, top / divisor * divisor, top / 2, top];
            let near = edges.iter().flat_map(|x| [x - 1, *x, x.saturating_add(1)]);
            let dividends: Vec<_> = near.map(|x| x.clamp(0, top)).collect();
            let results = on_words(
                dividends.iter().flat_map(|&x| [x, 0]).collect(),
                dividends.len() as u32,
                |arguments| _ = arguments.divisor(ty, divisor as usize),
                |k, words| {
                    let pair = words.at(k.thread() * 2);
                    let (quotient, rest) = k.divisor("divisor", ty).div_rem(pair.load().to(ty));
                    pair.store_vector(&[quotient.to(Ty::I64), rest.to(Ty::I64)]);
                },
            );
            let expected = dividends.iter().flat_map(|x| [x / divisor, x % divisor]);
            assert_eq!(results, expected.collect::<Vec<_>>(), "{ty:?} by {divisor}");
        }
    }
}

#[test]
fn shuffles_move_whole_values_between_lanes() {
    let value = |lane: usize| (lane as i64 + 1) * 0x1_0000_0003;
    let words = (0..4 * 32).map(|at| value(at % 32)).collect();
    let results = on_words(
        words,
        32,
        |_| {},
        |k, words| {
            let words = words.at(k.lane());
            let own = words.load();
            let is_odd = (k.lane() & 1).eq(1);
            let moved = [
                own.shuffle(5),
                own.shuffle_xor(3),
                own.shuffle_up(2),
                is_odd.shuffle_xor(1).to(Ty::I64),
            ];
            moved.into_iter().enumerate().for_each(|(row, moved)| words.at(32 * row).store(moved));
        },
    );
    for lane in 0..32 {
        let up = if lane < 2 { lane } else { lane - 2 };
        let expected = [value(5), value(lane ^ 3), value(up), !lane as i64 & 1];
        assert_eq!([0, 1, 2, 3].map(|row| results[32 * row + lane]), expected);
    }
}

#[test]
fn loops_and_branches_follow_each_thread() {
    let results = on_words(
        vec![1, 6, 7, 27, -5],
        5,
        |_| {},
        |k, words| {
            let word = words.at(k.thread());
            let (n, steps) = (k.var(word.load()), k.var(k.constant(Ty::I64, 0)));
            k.while_(
                || n.get().gt(1),
                || {
                    k.if_else(
                        (n.get() & 1).eq(0),
                        || n.set(n.get() >> 1),
                        || n.set(n.get().mul_add(3, 1)),
                    );
                    steps.set(steps.get() + 1);
                },
            );
            word.store(steps.get());
        },
    );
    assert_eq!(results, [0, 8, 16, 111, 0], "the lengths of Collatz sequences");
}

#[test]
fn atomics_count_only_where_their_guard_holds() {
    let results = on_words(
        vec![100, -100],
        64,
        |_| {},
        |k, words| {
            let (own, words) = (-k.thread().to(Ty::I64) + 2, words.when(k.thread().lt(6)));
            (0..2).for_each(|at| words.at(at).atomic_min(own));
        },
    );
    assert_eq!(results, [-3, -100]);
}

#[test]
fn equal_values_are_computed_once_and_unused_ones_never() {
    let k = &Kernel::new("test");
    let x = k.output("x", DType::F32);
    let value = x.load();
    _ = x.at(1).load() / value;
    x.store(value.sqrt() + value.sqrt() * (value.like(2.0) + 1.0));
    let text = k.finish();
    let counts = ["sqrt", "div", "ld.global", "add", "0f40400000"]
        .map(|word| text.split_once('{').unwrap().1.matches(word).count());
    assert_eq!(counts, [1, 0, 1, 1, 1], "{text}");
}

#[test]
#[should_panic(expected = "a branch or loop that has ended")]
fn a_value_cannot_leave_its_branch() {
    let k = &Kernel::new("test");
    let (x, mut inner) = (k.output("x", DType::F32), None);
    k.if_(k.thread().eq(0), || inner = Some(x.load()));
    x.store(inner.unwrap());
}

#[test]
fn ptxas_fails_a_test_for_bad_text_and_for_spills() {
    if !ptxas::is_enabled() {
        return;
    }
    let unknown = format!("{HEADER}.visible .entry bad() {{ frobnicate; }}");
    assert!(ptxas::assemble(&[unknown]).unwrap_err().contains("frobnicate"));

    let mut crowded = format!("{HEADER}.visible .entry crowded(.param .u64 p) .maxntid 1024 {{\n");
    crowded += ".reg .b64 %a; .reg .b32 %r<100>; ld.param.u64 %a, [p];\n";
    (0..100).for_each(|r| _ = writeln!(crowded, "ld.volatile.global.u32 %r{r}, [%a];"));
    (0..100).for_each(|r| _ = writeln!(crowded, "st.volatile.global.u32 [%a], %r{r};"));
    assert!(ptxas::assemble(&[crowded + "}"]).unwrap_err().contains("spill"));
}
