//! Loading modules and launching their kernels. No lock is held while either runs.

use super::probes::{Counter, count};
use super::state::{Object, state};
use super::{Handle, Out, put, put_text};
use crate::error::{Code, Outcome};
use crate::machine::heap::heap;
use crate::machine::kernel::{Kernel, Space};
use crate::machine::launch::Launch;
use std::collections::BTreeMap;
use std::ffi::{CStr, c_char, c_void};
use std::sync::Arc;

/// The `CUjit_option`s of the two log buffers. The option after each gives its size.
const INFO_LOG: u32 = 3;
const ERROR_LOG: u32 = 5;

/// # Safety
/// `text` must be null or end in NUL.
unsafe fn read_text(text: *const c_char) -> Outcome<String> {
    if text.is_null() {
        return Err(Code::InvalidValue.into());
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

fn load(module: Out<Handle>, text: &str) -> Outcome {
    let device = state().current()?;
    // Code needs room on the device, though none is counted as taken.
    if heap().free_bytes(device) < text.len() {
        return Err(Code::OutOfMemory.into());
    }
    let kernels = crate::ptx::parse(text).map_err(|log| Code::InvalidPtx.because(log))?;
    let mut state = state();
    let mut functions = BTreeMap::new();
    for kernel in kernels {
        functions.insert(kernel.name.clone(), state.create(Object::Function(kernel.into()))?);
    }
    count(Counter::ModuleLoads, 1);
    put(module, state.create(Object::Module(functions))?)
}

fn kernel(function: Handle) -> Outcome<Arc<Kernel>> {
    match state().object(function)? {
        Object::Function(kernel) => Ok(kernel.clone()),
        _ => Err(Code::InvalidHandle.into()),
    }
}

export! {
    fn cuModuleLoadDataEx(
        module: Out<Handle>,
        image: *const c_void,
        option_count: u32,
        options: *const u32,
        values: *mut *mut c_void,
    ) {
        if option_count > 0 && (options.is_null() || values.is_null()) {
            return Err(Code::InvalidValue.into());
        }
        // SAFETY: PTX text ends in NUL.
        let outcome = load(module, &unsafe { read_text(image.cast()) }?);
        let errors = outcome.as_ref().err().map_or("", |failure| &failure.cause);
        // SAFETY: both arrays have `option_count` entries, and a log has the size given with it.
        unsafe {
            let find = |id| (0..option_count as usize).find(|&i| *options.add(i) == id);
            for (id, log) in [(INFO_LOG, ""), (ERROR_LOG, errors)] {
                if let Some((buffer, size)) = find(id).zip(find(id + 1)) {
                    let (buffer, size) = (*values.add(buffer), values.add(size));
                    *size = put_text(buffer.cast(), *size as u32 as usize, log) as *mut c_void;
                }
            }
        }
        outcome
    }

    fn cuModuleGetFunction(function: Out<Handle>, module: Handle, name: *const c_char) {
        // SAFETY: the name ends in NUL.
        let name = unsafe { read_text(name) }?;
        match state().object(module)? {
            Object::Module(functions) => put(function, *functions.get(&name).ok_or(Code::NotFound)?),
            _ => Err(Code::InvalidHandle.into()),
        }
    }

    fn cuModuleUnload(module: Handle) {
        let mut state = state();
        let Object::Module(functions) = state.object(module)? else {
            return Err(Code::InvalidHandle.into());
        };
        std::mem::take(functions).into_values().for_each(|function| state.destroy(function));
        state.destroy(module);
        Ok(())
    }

    fn cuLaunchKernel(
        function: Handle,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u32,
        stream: Handle,
        parameters: *const *const c_void,
        extra: *const *const c_void,
    ) {
        let device = state().device_of_stream(stream)?;
        let kernel = kernel(function)?;
        if !extra.is_null() {
            return Err(Code::NotSupported.because("pass arguments in `kernelParams`, not `extra`"));
        }
        let mut arguments = Vec::new();
        for (index, parameter) in kernel.variables_in(Space::Param).enumerate() {
            // SAFETY: the caller gives a pointer for each parameter, to a value of its size.
            arguments.push(unsafe {
                if parameters.is_null() || (*parameters.add(index)).is_null() {
                    return Err(Code::InvalidValue.because(format!("no value for `{}`", parameter.name)));
                }
                std::slice::from_raw_parts((*parameters.add(index)).cast(), parameter.len)
            });
        }
        count(Counter::Launches, 1);
        count(Counter::Blocks, (grid_x as usize * grid_y as usize).saturating_mul(grid_z as usize));
        let launch = Launch {
            kernel: &kernel,
            device,
            grid: [grid_x, grid_y, grid_z],
            block: [block_x, block_y, block_z],
            dynamic_shared_bytes: shared_bytes as usize,
            arguments: &arguments,
        };
        launch.run()
    }
}
