//! Finds operands that take turns to fill each row, as the parts of complex numbers or the colours of pixels do.
//! Such a *group* is copied together, in whole registers.

use super::copy::can_skip_parts;
use super::flat::Program;
use super::grid::Grid;

/// The most operands in a group.
pub const LARGEST_GROUP: isize = 4;

/// An operand's place in its group. One that has no group is the only member of its own.
#[derive(Clone, Copy, Default)]
pub struct Member {
    /// The position of the operand that starts each row. Of equal inputs it is the first.
    pub leader: usize,
    /// How many elements after that one it starts.
    pub turn: usize,
    /// It is 0 until the operand has been placed.
    pub group_len: usize,
}

/// Fills in a default member for each operand, whose last two axes are its grid. `is_alike` says whether
/// two have the same strides along any others.
pub fn group(
    program: &Program<'_>,
    grids: &[Grid],
    is_alike: &dyn Fn(usize, usize) -> bool,
    members: &mut [Member],
) {
    /// The place of an operand among its neighbours.
    const OWN: u32 = LARGEST_GROUP as u32 - 1;
    for (position, own) in grids.iter().enumerate() {
        if members[position].group_len > 0 {
            continue;
        }
        let peers = position..if position < program.inputs { program.inputs } else { grids.len() };
        let place = |other: usize, member: &Member| {
            let first = own.ptr.wrapping_sub(OWN as usize * own.size);
            let place = grids[other].ptr.addr().wrapping_sub(first.addr()) >> own.size.ilog2();
            let is_neighbour = place <= 2 * OWN as usize
                && member.group_len == 0
                && grids[other] == Grid { ptr: first.wrapping_add(place * own.size), ..*own }
                && program.reads(other) == program.reads(position)
                && is_alike(position, other);
            is_neighbour.then_some(place as u32)
        };
        let (mut taken, mut firsts) = (0u32, [position; 2 * OWN as usize + 1]);
        for other in peers.clone().rev() {
            if let Some(place) = place(other, &members[other]) {
                (taken, firsts[place as usize]) = (taken | 1 << place, other);
            }
        }
        // The group starts at the first of the neighbours just before this one, and spans at most a step.
        let step = if (2..=LARGEST_GROUP).contains(&own.across) { own.across as u32 } else { 1 };
        let start = OWN - (taken << (u32::BITS - OWN)).leading_ones().min(step - 1);
        let (start, len) = match (taken >> start).trailing_ones().min(step) {
            len if len == step || can_skip_parts(program.isa) => (start, len),
            _ => (OWN, 1),
        };
        for other in peers {
            if let Some(turn) = place(other, &members[other]).map(|place| place.wrapping_sub(start))
                && turn < len
            {
                let (leader, turn) = (firsts[start as usize], turn as usize);
                members[other] = Member { leader, turn, group_len: len as usize };
            }
        }
    }
}
