//! Takes one tile of a [`Tiling`] to its states, and the states of a pile to its results.

use super::form::{Form, Reading};
use super::kernel::{Direction, Sweep};
use super::states::{REGISTER_LANES, States, Work};
use super::tiling::{Tile, Tiling};
use super::{Aid, columns, output_bytes};
use crate::cpu::copy::{Strided, copy_box};
use crate::cpu::grid::Grid;
use crate::cpu::scratch::with_scratch;
use crate::cpu::stream::Stream;
use crate::cpu::turns::PARTS;
use crate::engine::job::PerOperand;

impl Tiling<'_> {
    /// Lends `work` one thread's buffers.
    pub fn with_worker(&self, work: impl FnOnce(&mut Worker<'_>)) {
        let inputs = &self.plan.walks[..self.job.inputs.len()];
        let [rows, columns] = self.matrix;
        let levels = self.height.max(1).ilog2() as usize
            + 1
            + usize::from(self.form.abreast() > 1)
            + self.form.direction.levels(rows, columns * self.most_joined, self.loops.lanes);
        let results_len = match self.form.direction {
            Direction::DownColumns => self.lanes,
            _ => rows.next_multiple_of(REGISTER_LANES),
        };
        let to_merge = match self.form.merged_columns {
            1 => 0,
            width => columns::room_to_merge(self.loops, [columns / width, width]),
        };
        let lanes = match self.aid {
            Aid::Turns(_) => self.lanes.max(PARTS * self.loops.lanes),
            _ => self.lanes,
        };
        let capacity = (levels * lanes).max(self.lanes + to_merge) + REGISTER_LANES;
        let state_bytes = capacity * self.loops.state_bytes;
        let result_bytes = results_len * output_bytes(self.job);
        let buffer_bytes: usize = inputs.iter().map(|walk| walk.size * self.buffer_len).sum();
        with_scratch(state_bytes + result_bytes + buffer_bytes, |scratch| {
            let states = States::new(scratch, capacity);
            let mut streams = PerOperand::new();
            streams.extend(inputs.iter().map(|walk| Stream::flat(walk.ptr, walk.size)));
            work(&mut Worker {
                tiling: self,
                states,
                results: States::new(scratch.wrapping_add(state_bytes), results_len),
                buffers: States::new(
                    scratch.wrapping_add(state_bytes + result_bytes),
                    self.buffer_len,
                ),
                streams: &mut streams,
                copied: None,
            })
        });
    }
}

/// One thread's state. Its methods need a valid job.
pub(super) struct Worker<'t> {
    pub tiling: &'t Tiling<'t>,
    /// Room for each level of a pile's tree, and of the loop's.
    pub states: States,
    results: States,
    /// A slot for each input.
    buffers: States,
    streams: &'t mut [Stream],
    /// The tile that the streams are of, if tiles are copied. A broadcast input is often the same in the next.
    copied: Option<Tile>,
}

impl Worker<'_> {
    /// Writes the states of a tile. They have room for the levels of the loop's tree, and one more if
    /// it takes rows abreast.
    pub unsafe fn sweep(&mut self, tile: &Tile, states: States) {
        let Tiling { loops, isa, plan, form: Form { direction, reading, row_axis, .. }, .. } =
            *self.tiling;
        let (Tile { rows, columns, .. }, mut buffers) = (*tile, self.buffers);
        let alike =
            self.copied.as_ref().filter(|last| (last.rows, last.columns) == (rows, columns));
        for (position, walk) in plan.walks[..self.streams.len()].iter().enumerate() {
            let buffer = buffers.next_slot(walk.size);
            if alike.is_none_or(|last| last.offset(walk) != tile.offset(walk)) {
                // SAFETY: the tile is in the job, and the buffer is this input's.
                self.streams[position] = unsafe { self.stream(tile, position, buffer) };
            }
        }
        if reading == Reading::Copied {
            self.copied = Some(*tile);
        }
        let (walk, column_axis) = (&plan.walks[plan.walks.len() - 1], plan.shape().len() - 1);
        let positions = [tile.offset(walk), walk.strides[row_axis], walk.strides[column_axis]];
        let positions = positions.map(|p| p as usize);
        let aid = self.tiling.aid.with(|| self.tiling.ahead_of(tile));
        let sweep = Sweep { positions, ..Sweep::new([rows, columns], direction, states, aid) };
        // SAFETY: every stream covers the tile, in place or padded in its buffer.
        unsafe {
            if let Reading::Abreast(count) = reading {
                columns::sweep_abreast(loops, isa, self.streams, sweep, count);
            } else if direction == Direction::DownColumns {
                columns::sweep(loops, isa, self.streams, &sweep);
            } else {
                loops.sweep(isa, self.streams, &sweep);
            }
        }
    }

    /// Where the loop finds a tile of one input, once those before it have their streams.
    #[inline(always)]
    unsafe fn stream(&self, tile: &Tile, position: usize, buffer: *mut u8) -> Stream {
        let Tiling { loops, isa, plan, buffer_len, form: ref form @ Form { row_axis, .. }, .. } =
            *self.tiling;
        let (Tile { rows, columns, .. }, pass, walk) = (*tile, loops.lanes, &plan.walks[position]);
        let (down, across) = (walk.strides[row_axis], walk.strides[plan.shape().len() - 1]);
        let (size, between) = (walk.size, walk.strides[row_axis + 1]);
        let grid = Grid { ptr: tile.start(walk), size, down, across };
        let width = form.packed_width.unwrap_or(columns);
        let is_in_pieces = width < columns && between != across * width as isize;
        let is_in_place = match form.reading {
            Reading::Abreast(_) => form.is_dense(plan, walk),
            Reading::Narrow => {
                form.is_dense(plan, walk) && self.tiling.rows_after(tile) * columns >= pass
            }
            _ => across == 1 && columns >= pass && !is_in_pieces,
        };
        let abreast = form.abreast();
        if is_in_place {
            return grid.in_place();
        }
        if let Some(same) = plan.walks[..position].iter().position(|other| other == walk) {
            return self.streams[same];
        }
        // SAFETY: the tile is within the input, and fits in the buffer. Zeros are elements of every type.
        unsafe {
            if form.reading == Reading::Narrow {
                assert!(rows * columns + pass <= buffer_len);
                grid.staged_densely(isa, [rows, columns], pass, buffer)
            } else if is_in_pieces || abreast > 1 {
                let pitch = if abreast > 1 { columns } else { columns.max(pass) };
                let (rows, row_len) = if down == 0 { (abreast, 0) } else { (rows, pitch) };
                assert!(rows * pitch <= buffer_len);
                if columns < pitch {
                    buffer.write_bytes(0, rows * pitch * size);
                }
                // The copy joins two axes, or repeats a row, only if they are in order.
                let runs_on = down != 0
                    && (between == 0 || down == between.wrapping_mul((columns / width) as isize));
                let ordered = |[pieces, rows]: [isize; 2], last: isize| match runs_on {
                    true => [rows, pieces, last],
                    false => [pieces, rows, last],
                };
                let from = Strided { ptr: grid.ptr, strides: &ordered([between, down], across) };
                let to =
                    Strided { ptr: buffer, strides: &ordered([width as isize, pitch as isize], 1) };
                let shape = ordered([(columns / width) as isize, rows as isize], width as isize);
                copy_box(isa, size, &shape.map(|len| len as usize), from, to);
                Stream { ptr: buffer, step: size, row_stride: (row_len * size) as isize }
            } else {
                assert!(grid.distinct(rows) * grid.pitch(columns, pass) <= buffer_len);
                grid.staged(isa, [rows, columns], pass, buffer)
            }
        }
    }

    /// Writes the results of a pile. `states` starts with its own, and has a register more to spoil.
    pub unsafe fn finish(&self, pile: usize, mut states: States) {
        let Tiling { loops, isa, job, plan, ref form, .. } = *self.tiling;
        let Form { direction, reading, row_axis, merged_columns, .. } = *form;
        let (tile, rank) = (self.tiling.locate(pile, 0), plan.shape().len());
        let (axis, len) = match direction {
            Direction::DownColumns if merged_columns > 1 => {
                (rank - 2, tile.columns / merged_columns)
            }
            Direction::DownColumns => (rank - 1, tile.columns),
            Direction::AlongRows => (row_axis, tile.rows),
            Direction::Both => (row_axis, 1),
        };
        let mut results = loops.results(job, self.results);
        let mut has_rows = direction != Direction::DownColumns;
        // SAFETY: the arrays were sized for this, and the tile is within each output.
        unsafe {
            if let Reading::Abreast(count) = reading {
                columns::merge_abreast(loops, isa, states, [count, tile.columns]);
            }
            if merged_columns > 1 {
                let to = self.states.skip(self.tiling.lanes);
                has_rows = columns::merge_adjacent(loops, isa, states, [len, merged_columns], to);
                states = to;
            }
            let work = match has_rows {
                true => Work::FinishRows { len, results },
                false => Work::Finish { len, results },
            };
            (loops.combine)(isa, &states, &work);
            for walk in &plan.walks[self.streams.len()..plan.walks.len() - 1] {
                let (size, stride, from) =
                    (walk.size, walk.strides[axis], results.array.next_slot(walk.size));
                let width = form.packed_width.filter(|_| axis == rank - 1).unwrap_or(len);
                if (stride == 1 && width == len) || len == 1 {
                    from.copy_to_nonoverlapping(tile.start(walk), len * size);
                } else {
                    let from = Strided { ptr: from, strides: &[width as isize, 1] };
                    let strides = &[walk.strides[rank - 2], stride];
                    let to = Strided { ptr: tile.start(walk), strides };
                    copy_box(isa, size, &[len / width, width], from, to);
                }
            }
        }
    }
}
