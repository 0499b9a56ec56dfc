//! Streams. Work is done when it is submitted, so waiting only checks the handle.

use super::probes::{Counter, count};
use super::state::{Object, state};
use super::{Handle, Out, put};

export! {
    fn cuStreamCreateWithPriority(stream: Out<Handle>, _: u32, _: i32) {
        put(stream, state().create(Object::Stream)?)
    }

    fn cuStreamDestroy_v2(stream: Handle) {
        let mut state = state();
        state.device_of_stream(stream).map(|_| state.destroy(stream))
    }

    fn cuStreamSynchronize(stream: Handle) {
        count(Counter::Waits, 1);
        state().device_of_stream(stream).map(drop)
    }
}
