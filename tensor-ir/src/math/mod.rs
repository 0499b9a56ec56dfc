//! Elementary functions, written once on the primitives. They branch only for rare, slow inputs.
//!
//! Each is defined for every input, with C99's special values, and no result depends on the sign or
//! payload of a NaN. `docs/accuracy.md` has the errors, which `tests/maths` measures and holds.
//!
//! Start with `exp.rs`. The polynomials come from `scripts/coefficients.py`.

mod activation;
mod angle;
mod coefficients;
mod erf;
mod exact;
mod exp;
mod extended;
mod float;
mod hyperbolic;
pub mod int;
mod log;
mod order;
mod power;
mod trig;

pub use activation::{elu, gelu, gelu_tanh, hardshrink, if_positive, logaddexp, relu};
pub use activation::{sigmoid, silu, softplus, softshrink, softsign};
pub use angle::{acos, asin, atan, atan2};
pub use erf::{erf, erfc};
pub use exact::{copysign, remainder, round};
pub use exp::{exp, exp_m1, exp2, lowering, raised_exp};
pub use hyperbolic::{acosh, asinh, atanh, cosh, sinh, tanh};
pub use log::{ln, ln_1p, log2, log10};
pub use order::{clamp, maximum, minimum, sign};
pub use power::{hypot, powf, powi};
pub use trig::{cos, sin, tan};
