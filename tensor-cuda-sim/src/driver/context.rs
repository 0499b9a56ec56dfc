//! Primary contexts, and each thread's current one.

use super::state::{CURRENT, state};
use super::{Handle, Out, put};
use crate::error::{Code, Outcome};

const FIRST_CONTEXT: Handle = 0x1000;

fn device_of(context: Handle) -> Outcome<usize> {
    let device = context.wrapping_sub(FIRST_CONTEXT);
    if device < state().device_count()? { Ok(device) } else { Err(Code::InvalidContext.into()) }
}

export! {
    fn cuDevicePrimaryCtxRetain(context: Out<Handle>, device: i32) {
        let mut state = state();
        let device = state.device(device)?;
        put(context, FIRST_CONTEXT + device)?;
        state.retained[device] += 1;
        Ok(())
    }

    fn cuDevicePrimaryCtxRelease_v2(device: i32) {
        let mut state = state();
        let device = state.device(device)?;
        state.retained[device] = state.retained[device].checked_sub(1).ok_or(Code::InvalidContext)?;
        if state.retained[device] == 0 {
            state.reset(device);
        }
        Ok(())
    }

    fn cuCtxSetCurrent(context: Handle) {
        state().device_count()?;
        CURRENT.set((context != 0).then(|| device_of(context)).transpose()?);
        Ok(())
    }
}
