//! Lets code that is generic over the device take a route of the CPU's own.

use crate::{Cpu, Device, Element, View, ViewMut};

impl<'a, T: Element, D: Device> View<'a, T, D> {
    /// The same view, if its device is the CPU.
    pub(crate) fn on_host(self) -> Option<View<'a, T>> {
        // SAFETY: the same elements, whose addresses are host pointers, for as long.
        D::IS_HOST.then(|| unsafe { View::from_raw(*self.raw(), &Cpu) })
    }
}

impl<T: Element, D: Device> ViewMut<'_, T, D> {
    /// The same view, if its device is the CPU.
    pub(crate) fn on_host_mut(&mut self) -> Option<ViewMut<'_, T>> {
        // SAFETY: the same elements, whose addresses are host pointers, while `self` is borrowed.
        D::IS_HOST.then(|| unsafe { ViewMut::from_raw(*self.raw(), &Cpu) })
    }
}
