//! Runs less than a pass of elements, under masks or on padded copies, so that there is no scalar
//! version of each kernel to compile or to disagree.

use super::copy::{SHORT_BYTES, copy_short};
use super::flat::Program;
use super::masked;
use super::scratch::with_inner_scratch;
use super::stream::{Extent, Steps, Stream};
use tensor_ir::lanes::{Simd, Task};

/// The bytes of one pass: 64 lanes of 32 bits, or 32 of 64.
const SLOT: usize = SHORT_BYTES;
/// A formula of more registers, or of several at a higher cost, is faster in a padded pass.
const MOST_MASKED: usize = 3 * masked::LANES;
const MOST_MASKED_COST: u32 = 64;

/// # Safety
/// As [`Program::run_flat`] for less than one pass.
#[inline(never)]
pub unsafe fn run(program: &Program<'_>, streams: &mut [Stream], len: usize) {
    let most = if program.cost <= MOST_MASKED_COST { MOST_MASKED } else { masked::LANES };
    if let Some(kernel) = program.usable_masked().filter(|_| len <= most) {
        // SAFETY: passed on from the caller.
        return unsafe { masked::run_flat(kernel, program.isa, streams, len) };
    }
    let tail = Tail { program, len };
    // SAFETY: passed on from the caller, with the room that the task needs.
    with_inner_scratch(streams.len() * (SLOT + size_of::<Stream>()), |scratch| unsafe {
        program.isa.enter(&tail, streams, scratch)
    });
}

/// It is compiled for each back end, so that the loop's loads find stores of their own width.
struct Tail<'a> {
    program: &'a Program<'a>,
    len: usize,
}

impl Task for Tail<'_> {
    type Shared = [Stream];
    type Own = *mut u8;
    type Output = ();

    /// # Safety
    /// As [`run`], and `scratch` has room for a slot and a stream for each of `streams`.
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, _: S, streams: &[Stream], scratch: *mut u8) {
        let Self { program, len } = *self;
        // SAFETY: each stream gets a slot of its own, which holds a whole pass. The copies are of its
        // `len` elements, and the zeros behind them are valid elements of any type. The table of
        // padded streams comes after the slots.
        unsafe {
            let padded = scratch.add(streams.len() * SLOT).cast::<Stream>();
            for (position, &Stream { ptr, step, .. }) in streams.iter().enumerate() {
                assert!(program.lanes * step <= SLOT);
                let slot = scratch.add(position * SLOT);
                if program.reads(position) {
                    slot.write_bytes(0, SLOT);
                    copy_short(ptr, slot, len * step);
                }
                padded.add(position).write(Stream::flat(slot, step));
            }
            let padded = std::slice::from_raw_parts(padded, streams.len());
            program.kernel.run_loop(program.isa, padded, &Extent::new(1, len, Steps::Adjacent));
            for (home, slot) in streams[program.inputs..].iter().zip(&padded[program.inputs..]) {
                copy_short(slot.ptr, home.ptr, len * home.step);
            }
        }
    }
}
