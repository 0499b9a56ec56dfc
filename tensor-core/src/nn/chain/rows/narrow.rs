//! Runs a few rows that are narrower than a pass, through copies of them that are padded.

use super::plan::{Home, Place, Places, Plan};
use super::turn::PREFETCHED;
use crate::cpu::copy::copy_short;
use crate::cpu::scratch::with_inner_scratch;
use crate::cpu::stream::Stream;
use smallvec::SmallVec;

/// # Safety
/// As [`Plan::run`], for all the rows and the plan's own places, which need no padding.
pub unsafe fn run(plan: &Plan<'_>, rows: usize) {
    let height = |stream: &Stream| if stream.row_stride == 0 { 1 } else { rows };
    // Each distinct matrix, and the offset of its copy.
    let (mut copies, mut bytes) = (SmallVec::<[(Place, usize); 8]>::new(), 0);
    let find = |copies: &[(Place, usize)], place: &Place| {
        copies.iter().find(|(other, _)| other.stream == place.stream).map(|copy| copy.1)
    };
    for place in
        plan.places[..plan.places.len() - PREFETCHED].iter().filter(|place| place.is_matrix())
    {
        if find(&copies, place).is_none() {
            copies.push((*place, bytes));
            bytes += height(&place.stream) * plan.lanes * place.stream.step;
        }
    }
    // SAFETY: the scratch has each copy, and zeros are valid padding for any type. Each row that is
    // copied is the caller's, and is short. The plan runs on the copies.
    with_inner_scratch(bytes, |scratch| unsafe {
        scratch.write_bytes(0, bytes);
        let padded = |stream: Stream, offset: usize| {
            let pitch = if stream.row_stride == 0 { 0 } else { plan.lanes * stream.step };
            Stream { ptr: scratch.add(offset), row_stride: pitch as isize, ..stream }
        };
        let copy = |home: Home| {
            for &(Place { stream, .. }, offset) in copies.iter().filter(|c| c.0.home == home) {
                let padded = padded(stream, offset);
                for row in 0..height(&stream) {
                    let (own, copy) = (stream.at(row, 0), padded.at(row, 0));
                    let (from, to) = if home == Home::Input { (own, copy) } else { (copy, own) };
                    copy_short(from, to, plan.columns * stream.step);
                }
            }
        };
        let mut places = Places::from_slice(&plan.places);
        for place in &mut places {
            if let (true, Some(offset)) = (place.is_matrix(), find(&copies, place)) {
                place.stream = padded(place.stream, offset);
            }
        }
        copy(Home::Input);
        plan.run(&places, 0..rows);
        copy(Home::Output);
    });
}
