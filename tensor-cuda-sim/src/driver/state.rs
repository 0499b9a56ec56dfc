//! What the driver remembers: contexts, and the objects that handles stand for.

use super::Handle;
use crate::error::{Code, Outcome};
use crate::machine::{heap::heap, kernel::Kernel};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub enum Object {
    /// Holds the handles of its functions.
    Module(BTreeMap<String, Handle>),
    Function(Arc<Kernel>),
    Stream,
}

pub struct State {
    /// How often each device's primary context is retained. Empty until `cuInit` succeeds.
    pub retained: Vec<usize>,
    objects: BTreeMap<Handle, (usize, Object)>,
    next_handle: Handle,
}

thread_local! {
    /// The device of this thread's current context. It has no destructor, so that other
    /// thread-locals can call the driver from theirs.
    pub static CURRENT: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn state() -> MutexGuard<'static, State> {
    static STATE: Mutex<State> =
        Mutex::new(State { retained: Vec::new(), objects: BTreeMap::new(), next_handle: 1 << 20 });
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    pub fn device_count(&self) -> Outcome<usize> {
        if self.retained.is_empty() {
            Err(Code::NotInitialized.into())
        } else {
            Ok(self.retained.len())
        }
    }

    pub fn device(&self, ordinal: i32) -> Outcome<usize> {
        let count = self.device_count()?;
        Ok(usize::try_from(ordinal)
            .ok()
            .filter(|&device| device < count)
            .ok_or(Code::InvalidDevice)?)
    }

    /// The device of this thread's current context.
    pub fn current(&self) -> Outcome<usize> {
        self.device_count()?;
        match CURRENT.get() {
            None => Err(Code::InvalidContext.because("no context is current on this thread")),
            Some(device) if self.retained[device] == 0 => {
                Err(Code::ContextDestroyed.because("the current context has been released"))
            }
            Some(device) => Ok(device),
        }
    }

    /// Destroys all that a device's context owns.
    pub fn reset(&mut self, device: usize) {
        self.objects.retain(|_, (owner, _)| *owner != device);
        heap().free_device(device);
    }

    pub fn create(&mut self, object: Object) -> Outcome<Handle> {
        self.objects.insert(self.next_handle, (self.current()?, object));
        self.next_handle += 1;
        Ok(self.next_handle - 1)
    }

    /// An object of the current context.
    pub fn object(&mut self, handle: Handle) -> Outcome<&mut Object> {
        let device = self.current()?;
        match self.objects.get_mut(&handle) {
            Some((owner, object)) if *owner == device => Ok(object),
            Some(_) => Err(Code::InvalidHandle.because("the handle belongs to another context")),
            None => Err(Code::InvalidHandle.because(format!("{handle:#x} is not a live handle"))),
        }
    }

    pub fn destroy(&mut self, handle: Handle) {
        self.objects.remove(&handle);
    }

    /// The current device, if work can go to `stream` there. 0 to 2 are the default streams.
    pub fn device_of_stream(&mut self, stream: Handle) -> Outcome<usize> {
        if stream > 2 && !matches!(self.object(stream)?, Object::Stream) {
            return Err(Code::InvalidHandle.into());
        }
        self.current()
    }
}
