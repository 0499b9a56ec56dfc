//! Checks a launch's shape, then runs its blocks one after another, from barrier to barrier.

use super::Fault;
use super::kernel::{Kernel, Special};
use super::lanes::{WARP, first};
use super::memory::Memory;
use super::warp::Warp;
use crate::error::{Code, Failure, Outcome};

const MAX_THREADS: u32 = 1024;
const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
const MAX_SHARED_BYTES: usize = 48 << 10;

pub struct Launch<'a> {
    pub kernel: &'a Kernel,
    pub device: usize,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: usize,
    /// The bytes of each parameter.
    pub arguments: &'a [&'a [u8]],
}

fn volume(extents: [u32; 3]) -> usize {
    extents.iter().fold(1, |volume, &extent| volume.saturating_mul(extent as usize))
}

fn coordinates(index: usize, extents: [u32; 3]) -> [usize; 3] {
    let [x, y, _] = extents.map(|extent| extent as usize);
    [index % x, index / x % y, index / x / y]
}

impl Launch<'_> {
    pub fn run(&self) -> Outcome {
        self.check()?;
        let kernel = self.kernel;
        let mut memory =
            Memory::new(kernel, self.device, self.arguments, self.dynamic_shared_bytes);
        let threads: Vec<_> = (0..volume(self.block)).map(|i| coordinates(i, self.block)).collect();
        let count = threads.len().div_ceil(WARP);
        // A finished warp's columns serve the next, so without barriers there is only one set.
        let mut spare = Vec::new();
        let mut waiting = Vec::new();
        for block in 0..volume(self.grid) {
            memory.poison_shared();
            let position = coordinates(block, self.grid);
            let mut advance =
                |index: usize, mut warp: Warp, waiting: &mut Vec<_>, spare: &mut Vec<_>| {
                    let stopped = warp.run(kernel, &mut memory);
                    stopped.map_err(|(pc, fault)| self.report(position, index, pc, fault))?;
                    if warp.at_barrier.is_empty() {
                        spare.push(warp)
                    } else {
                        waiting.push((index, warp))
                    }
                    Outcome::Ok(())
                };
            for turn in 0..count {
                let index = if block % 2 == 0 { turn } else { count - 1 - turn };
                let mut warp = spare.pop().unwrap_or_else(|| Warp::new(kernel));
                let own = &threads[index * WARP..threads.len().min((index + 1) * WARP)];
                self.start(&mut warp, position, index, own);
                advance(index, warp, &mut waiting, &mut spare)?;
            }
            while !waiting.is_empty() {
                self.check_barrier(position, &waiting)?;
                for (index, mut warp) in std::mem::take(&mut waiting) {
                    warp.pass_barrier();
                    advance(index, warp, &mut waiting, &mut spare)?;
                }
            }
        }
        Ok(())
    }

    fn check(&self) -> Outcome {
        let Self { kernel, grid, block, .. } = *self;
        let within =
            |extents: [u32; 3], max: [u32; 3]| (0..3).all(|i| (1..=max[i]).contains(&extents[i]));
        let max_threads = kernel.max_block.map_or(usize::MAX, volume).min(MAX_THREADS as usize);
        let shared = kernel.static_shared_bytes() + self.dynamic_shared_bytes;
        let (code, cause) = if !within(grid, MAX_GRID) {
            (Code::InvalidValue, format!("the grid {grid:?} is empty or beyond {MAX_GRID:?}"))
        } else if !within(block, MAX_BLOCK) || volume(block) > max_threads {
            let limits = format!("{MAX_BLOCK:?} or {max_threads} threads");
            (Code::InvalidValue, format!("the block {block:?} is empty or beyond {limits}"))
        } else if let Some(required) = kernel.required_block.filter(|&required| required != block) {
            (Code::InvalidValue, format!("the block {block:?} is not the required {required:?}"))
        } else if shared > MAX_SHARED_BYTES {
            (
                Code::OutOfResources,
                format!("{shared} bytes of shared memory exceed {MAX_SHARED_BYTES}"),
            )
        } else {
            return Ok(());
        };
        Err(code.because(format!("kernel `{}`: {cause}", kernel.name)))
    }

    fn start(&self, warp: &mut Warp, block: [usize; 3], index: usize, threads: &[[usize; 3]]) {
        warp.start(self.kernel, threads.len());
        for &(slot, special) in &self.kernel.specials {
            for (lane, (value, thread)) in warp.columns[slot].iter_mut().zip(threads).enumerate() {
                *value = match special {
                    Special::Thread(axis) => thread[axis] as u64,
                    Special::BlockSize(axis) => self.block[axis].into(),
                    Special::Block(axis) => block[axis] as u64,
                    Special::GridSize(axis) => self.grid[axis].into(),
                    Special::Lane => lane as u64,
                    Special::LanesBelow => (1 << lane) - 1,
                    Special::Warp => index as u64,
                };
            }
        }
    }

    /// Every thread that has not exited must wait at the same instruction.
    fn check_barrier(&self, block: [usize; 3], waiting: &[(usize, Warp)]) -> Outcome {
        let pc = waiting[0].1.at_barrier[0].pc;
        for (index, warp) in waiting {
            if let Some(stray) = warp.at_barrier.iter().find(|path| path.pc != pc) {
                let line = self.kernel.code[pc].line;
                let cause = format!("waits here, so it cannot reach the barrier on line {line}");
                let fault = (first(stray.mask), Code::LaunchFailed.because(cause));
                return Err(self.report(block, *index, stray.pc, fault));
            }
        }
        Ok(())
    }

    fn report(&self, block: [usize; 3], warp: usize, pc: usize, (lane, failure): Fault) -> Failure {
        let (name, line) = (&self.kernel.name, self.kernel.code[pc].line);
        let thread = coordinates(warp * WARP + lane, self.block);
        let place = format!("kernel `{name}`, line {line}, block {block:?}, thread {thread:?}");
        failure.code.because(format!("{place}: {}", failure.cause))
    }
}
