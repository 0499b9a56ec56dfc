//! What a device implements for indexing by tensors: a check, a gather and a scatter.

use crate::engine::Backend;
use crate::engine::plan::Plan;
use crate::engine::raw::RawView;
use crate::{Element, Integer, Result};
use std::ops::Range;

/// The addresses that a tensor of indices picks out of a table.
///
/// The three views have one shape, which is not empty. Position `p` pairs `values[p]` with the
/// element that is `ids[p] * step` elements on from `table[p]`, or with nothing if `ids[p]` is -1.
#[derive(Clone, Copy, Debug)]
pub struct Picks {
    /// The table at index 0 of the indexed axis. Its stride is 0 along the axes that replace that.
    pub table: RawView,
    /// The table's stride along the indexed axis.
    pub step: isize,
    /// The indices, broadcast. Each is -1 or within the indexed axis.
    pub ids: RawView,
    /// What is read from the table, or written to it.
    pub values: RawView,
}

impl Picks {
    /// The fewest axes that walk the table, the indices and the values, in that order.
    pub fn plan(&self) -> Plan {
        let mut plan = Plan::default();
        let views = [&self.table, &self.ids, &self.values];
        plan.build(self.values.shape(), views.into_iter(), &self.values);
        plan
    }

    /// The positions at the start of `axis`, without that axis.
    pub fn lanes(&self, axis: usize) -> Result<Self> {
        let start = |view: &RawView| view.slice_axis(axis as isize, 0);
        let (table, ids, values) = (start(&self.table)?, start(&self.ids)?, start(&self.values)?);
        Ok(Self { table, ids, values, step: self.step })
    }
}

/// What a scatter does to the element that it picks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Update {
    /// Replaces it by the value.
    Replace,
    /// Adds the value times this factor, given as the bits of the compute type. The product and the
    /// sum are rounded separately, and a half type is rounded once, after its last addition.
    Add(u64),
}

/// What a device implements for indexing. It may change in any release.
///
/// # Safety
/// Each method writes every element of an output that may be uninitialised, or gives an error.
#[doc(hidden)]
pub unsafe trait Indexing: Backend {
    /// The first of `ids`, which are not empty, that is not in `allowed`.
    ///
    /// # Safety
    /// `ids` is readable on this device, and holds `I`s.
    unsafe fn first_outside<I: Integer>(
        &self,
        ids: &RawView,
        allowed: Range<i64>,
    ) -> Result<Option<i64>>;

    /// Sets each value to the element that it picks, or to zero.
    ///
    /// # Safety
    /// `picks` is as its type describes, on this device, and only this call reaches its values,
    /// which are row-major.
    unsafe fn gather(&self, picks: &Picks) -> Result<()>;

    /// Updates the elements picked, in the order of `axis`. Only positions that differ in nothing
    /// but `axis` can pick the same element.
    ///
    /// # Safety
    /// `picks` is as its type describes, for `T` and `I` on this device, and only this call reaches
    /// its table. `bool` is never added.
    unsafe fn scatter<T: Element, I: Integer>(
        &self,
        picks: &Picks,
        axis: usize,
        update: Update,
    ) -> Result<()>;
}
