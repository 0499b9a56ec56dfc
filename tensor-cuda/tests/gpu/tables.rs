//! Long formulas of one `bf16` tensor, which are looked up.

use crate::harness::{Settings, assert_same, strict, watched_gpu};
use tensor_core::prelude::*;
use tensor_core::{bf16, f16, s};

/// Every pattern of bits, shuffled, and a few more so that the last vector is not whole.
fn patterns() -> Tensor<bf16> {
    let bits = (0..65_541u32).map(|index| bf16::from_bits(index.wrapping_mul(40_503) as u16));
    Tensor::from_vec([65_541], bits.collect()).unwrap()
}

#[test]
fn every_input_has_the_bits_of_the_cpu() {
    let (gpu, loaded) = watched_gpu(Settings { tables_from: 0, max_blocks: 5, ..strict() });
    let x = patterns();
    let on_gpu = x.to_device(&gpu).unwrap();
    for scale in [1.0, -0.3] {
        assert_same((&on_gpu * scale).gelu().eval(), (&x * scale).gelu().eval());
    }
    let mut y = x;
    let mut updated = y.to_device(&gpu).unwrap();
    assert_same(
        (updated.gelu() + &updated).cast::<f16>().eval(),
        (y.gelu() + &y).cast::<f16>().eval(),
    );
    tensor!(<bf16> updated = updated.silu().tanh() * 3.0);
    tensor!(y = y.silu().tanh() * 3.0);
    assert_same(updated, y);
    assert!(loaded.entries().contains(&"look_up".into()));
}

#[test]
fn other_formulas_are_computed() {
    let (gpu, loaded) = watched_gpu(Settings { tables_from: 0, ..strict() });
    let x = patterns().slice(s![..100]).eval();
    let (on_gpu, mut y) = (x.to_device(&gpu).unwrap(), x.flip(0).eval());
    let mut other = y.to_device(&gpu).unwrap();
    assert_same((on_gpu.gelu() * &other).eval(), (x.gelu() * &y).eval());
    assert_same(on_gpu.slice(s![1..]).gelu().eval(), x.slice(s![1..]).gelu().eval());
    assert_same(on_gpu.gelu().cast::<f32>().eval(), x.gelu().cast::<f32>().eval());
    assert_same((&on_gpu * 2.0).eval(), (&x * 2.0).eval());
    other += on_gpu.gelu();
    y += x.gelu();
    assert_same(other, y);
    assert!(!loaded.entries().contains(&"look_up".into()));
}
