//! Initialisation, devices and error names.

use super::state::state;
use super::{Out, put, put_text};
use crate::error::{Code, name_of};
use std::ffi::c_char;

const COUNT_VARIABLE: &str = "TENSOR_CUDA_SIM_DEVICES";
/// The one `CUdevice_attribute` that is known.
const MULTIPROCESSOR_COUNT: u32 = 16;

export! {
    fn cuInit(flags: u32) {
        if flags != 0 {
            return Err(Code::InvalidValue.into());
        }
        let mut state = state();
        if state.retained.is_empty() {
            let count = std::env::var(COUNT_VARIABLE).map_or(Ok(2), |text| text.parse::<u8>());
            let count = count.map_err(|e| Code::InvalidValue.because(format!("{COUNT_VARIABLE}: {e}")))?;
            state.retained = vec![0; count.into()];
        }
        if state.retained.is_empty() { Err(Code::NoDevice.into()) } else { Ok(()) }
    }

    fn cuDeviceGetCount(count: Out<i32>) {
        put(count, state().device_count()? as i32)
    }

    fn cuDeviceGet(device: Out<i32>, ordinal: i32) {
        put(device, state().device(ordinal)? as i32)
    }

    fn cuDeviceGetName(name: *mut c_char, capacity: i32, device: i32) {
        let text = format!("PTX interpreter {}", state().device(device)?);
        if name.is_null() || capacity <= 0 {
            return Err(Code::InvalidValue.into());
        }
        // SAFETY: the caller's buffer has `capacity` bytes.
        unsafe { put_text(name, capacity as usize, &text) };
        Ok(())
    }

    fn cuDeviceGetAttribute(value: Out<i32>, id: u32, device: i32) {
        state().device(device)?;
        if id != MULTIPROCESSOR_COUNT {
            return Err(Code::NotSupported.because(format!("attribute {id} is not modelled")));
        }
        put(value, 2)
    }

    fn cuGetErrorName(code: i32, name: Out<*const c_char>) {
        put(name, name_of(code).ok_or(Code::InvalidValue)?.as_ptr())
    }
}
