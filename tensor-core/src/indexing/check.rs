//! Checks a tensor of indices against an axis.

use super::without_repeats;
use crate::{Device, Error, Integer, Result, View};

/// Whether the index -1 is allowed, and stands for no element.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Padding {
    Refused,
    Allowed,
}

/// Refuses the first of `ids` that is outside axis `axis` of `shape`.
pub(crate) fn check_indices<I: Integer, D: Device>(
    ids: View<I, D>,
    shape: &[usize],
    axis: usize,
    padding: Padding,
) -> Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let allowed = -i64::from(padding == Padding::Allowed)..shape[axis] as i64;
    let distinct = without_repeats(ids.raw(), None)?;
    // SAFETY: these are elements of `ids`.
    match unsafe { ids.device().first_outside::<I>(&distinct, allowed)? } {
        Some(index) => Err(Error::Index { index: index.into(), axis, shape: shape.to_vec() }),
        None => Ok(()),
    }
}

/// The value of an index of any integer type.
#[inline(always)]
pub(super) fn widen<I: Integer>(id: I) -> i64 {
    id.word_as::<i64>() as i64
}
