//! Softmax, losses, normalisation and optimizers on the CPU.

mod bad_input;
mod cases;
mod edge_cases;
mod fused;
mod panels;
mod rows;
mod slopes;

use cases::Cases;
use tensor_core::{Cpu, bf16};

macro_rules! families {
    ($($test:ident: $family:ident, $half_error:literal;)*) => {$(
        #[test]
        fn $test() {
            Cases::<f64, _>::new(Cpu, 1e-12).$family().unwrap();
            Cases::<f32, _>::new(Cpu, 5e-6).$family().unwrap();
            Cases::<bf16, _>::new(Cpu, $half_error).$family().unwrap();
        }
    )*};
}

// A half type rounds each result once. Where a result is fed back, its error is fed back too.
families! {
    softmax_matches_pytorch: softmax, 0.03;
    losses_match_pytorch: losses, 0.008;
    layers_match_pytorch: layers, 0.008;
    ctc_crf_and_nce_match_brute_force: structured_losses, 0.008;
    optimizers_match_pytorch_or_their_formulas: optimizers, 0.03;
}
