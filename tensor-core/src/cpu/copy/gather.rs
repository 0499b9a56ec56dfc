//! Copies a box whose last axes are short, and scattered in the source, through a table of offsets.

use super::Axis;
use super::transpose::SQUARE;
use std::mem::MaybeUninit;

/// The most elements in the axes that the table covers.
const MOST: usize = 256;
/// The fewest, and the fewest uses that repay making it.
const FEWEST: usize = 12;
const FEWEST_USES: usize = 4;

/// The number of axes that are left outside the table, if the copy gains from one. The target is adjacent
/// through the others.
#[inline]
pub(super) fn outer_axes(axes: &[Axis]) -> Option<usize> {
    let &[_, .., rows, columns] = axes else { return None };
    let has_squares = rows.from.abs() == 1 && rows.len.min(columns.len) >= SQUARE / 2;
    if matches!(columns.from, -1..=1)
        || has_squares
        || rows.len > SQUARE
        || rows.len * columns.len > MOST
    {
        return None;
    }
    let all: usize = axes.iter().map(|axis| axis.len).product();
    let (most, mut len, mut outer) = (MOST.min(all / FEWEST_USES), 1, axes.len());
    while outer > 1 && axes[outer - 1].to == len as isize && len * axes[outer - 1].len <= most {
        outer -= 1;
        len *= axes[outer].len;
    }
    (len >= FEWEST).then_some(outer)
}

/// # Safety
/// As [`copy_box`](super::copy_box), and so many are its [`outer_axes`].
#[inline(never)]
pub(super) unsafe fn copy(size: usize, axes: &[Axis], outer: usize, from: *mut u8, to: *mut u8) {
    let mut table = [MaybeUninit::<isize>::uninit(); MOST];
    let mut len = 1;
    table[0].write(0);
    // SAFETY: each offset is written before it is read, and an element is copied as the integer of its size.
    unsafe {
        for axis in axes[outer..].iter().rev() {
            for position in len..len * axis.len {
                table[position].write(table[position - len].assume_init() + axis.from);
            }
            len *= axis.len;
        }
        let (axes, table) = (&axes[..outer], table[..len].assume_init_ref());
        match size {
            1 => by_table::<u8>(axes, table, from.cast(), to.cast()),
            2 => by_table::<u16>(axes, table, from.cast(), to.cast()),
            4 => by_table::<u32>(axes, table, from.cast(), to.cast()),
            _ => by_table::<u64>(axes, table, from.cast(), to.cast()),
        }
    }
}

unsafe fn by_table<E: Copy>(axes: &[Axis], table: &[isize], from: *const E, to: *mut E) {
    for position in 0..axes[0].len as isize {
        // SAFETY: these elements are in the box.
        unsafe {
            let (from, to) =
                (from.offset(position * axes[0].from), to.offset(position * axes[0].to));
            if axes.len() > 1 {
                by_table(&axes[1..], table, from, to);
            } else {
                for (column, &offset) in table.iter().enumerate() {
                    *to.add(column) = *from.offset(offset);
                }
            }
        }
    }
}
