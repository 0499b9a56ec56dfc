//! Finds operands that take turns to fill each row, as the parts of complex numbers or the colours of pixels do.
//! Such a *group* is copied together, in whole registers.

use super::flat::Program;
use crate::MAX_RANK;
use crate::engine::plan::{Plan, Walk};

/// The most operands in a group.
pub const LARGEST_GROUP: isize = 4;

/// An operand's place in its group. One that has no group is the only member of its own.
#[derive(Clone, Copy)]
pub struct Member {
    /// The position of the operand that starts each row. Of equal inputs it is the first.
    pub leader: usize,
    /// How many elements after that one it starts.
    pub turn: usize,
    pub group_len: usize,
}

impl Member {
    /// That of the operand at `position`.
    pub fn of(program: &Program<'_>, plan: &Plan, position: usize) -> Self {
        let (walk, rank) = (&plan.walks[position], plan.shape().len());
        let side = if position < program.inputs {
            0..program.inputs
        } else {
            program.inputs..plan.walks.len()
        };
        let find = |offset: isize| {
            let wanted =
                Walk { ptr: walk.ptr.wrapping_offset(offset * walk.size as isize), ..*walk };
            side.clone().find(|&other| {
                plan.walks[other] == wanted && program.reads(other) == program.reads(position)
            })
        };
        let alone = Self { leader: find(0).unwrap_or(position), turn: 0, group_len: 1 };
        let step @ 2..=LARGEST_GROUP = walk.strides[rank - 1] else { return alone };
        let neighbours =
            |direction: isize| (1..=step).take_while(|k| find(k * direction).is_some()).count();
        let turn = neighbours(-1);
        let group_len = turn + 1 + neighbours(1);
        // With more neighbours, as in a stencil, groups would overlap. A group's copy needs one more axis.
        if group_len != step as usize || rank == MAX_RANK {
            return alone;
        }
        Self { leader: find(-(turn as isize)).unwrap_or(position), turn, group_len }
    }
}
