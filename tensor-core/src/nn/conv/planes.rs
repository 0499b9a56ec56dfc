//! The padded planes of [planar](super::planar) convolution, and the copies into and out of them.

use super::panel::Panels;
use super::shifts::chunk;
use crate::engine::layout::volume;
use crate::nn::window::overlap;
use crate::{Float, Result, View, ViewMut, s};

/// A patch of results, within the larger plane that their windows read.
///
/// Results are computed in that plane's layout, so some between their rows mean nothing.
#[derive(Clone, Copy)]
pub struct Frame {
    pub patch: [usize; 3],
    pub plane: [usize; 3],
}

impl Frame {
    /// Windows read `reach` more positions than the patch has.
    pub fn new(patch: [usize; 3], reach: [usize; 3]) -> Self {
        Self { patch, plane: [0, 1, 2].map(|axis| patch[axis].saturating_add(reach[axis])) }
    }

    pub fn offset(&self, [d, h, w]: [usize; 3]) -> usize {
        (d * self.plane[1] + h) * self.plane[2] + w
    }

    /// The layout of what windows read.
    pub fn sources(&self) -> Planes {
        Planes { lens: self.plane, pitch: volume(self.plane) }
    }

    /// The layout of the results, as elements of `R`.
    pub fn results<R>(&self) -> Planes {
        let [depth, height, _] = self.patch;
        let lens = [depth, if depth == 1 { height } else { self.plane[1] }, self.plane[2]];
        let pitch = volume(lens).checked_next_multiple_of(chunk::<R>()).unwrap_or(usize::MAX);
        Planes { lens, pitch }
    }
}

/// Row-major planes, one for each index of a tensor's first three axes.
#[derive(Clone, Copy)]
pub struct Planes {
    lens: [usize; 3],
    /// Elements from one to the next.
    pub pitch: usize,
}

impl Planes {
    /// Along each axis, sets position `j` to element `first + j * step` of `from`, where that exists.
    pub fn fill<T: Float>(
        self,
        panels: Panels,
        from: View<T>,
        (firsts, steps): ([isize; 3], [usize; 3]),
        elements: &mut [T::Real],
    ) -> Result<()> {
        let [mut inside, mut place] = [s![.., .., .., .., .., ..]; 2];
        for (axis, (first, step)) in firsts.into_iter().zip(steps).enumerate() {
            [inside[3 + axis], place[3 + axis]] =
                overlap(first, step, from.shape()[3 + axis], self.lens[axis]);
        }
        let planes = self.view(from.shape(), elements)?;
        panels.copy(from.try_slice(inside)?, planes.try_into_slice_mut(place)?)
    }

    /// Copies the first positions of each plane to `to`.
    pub fn drain<T: Float>(
        self,
        panels: Panels,
        elements: &mut [T::Real],
        to: ViewMut<T>,
    ) -> Result<()> {
        let ([d, h, w], planes) =
            ([3, 4, 5].map(|k| to.shape()[k]), self.view(to.shape(), elements)?);
        panels.copy(planes.try_slice(s![.., .., .., ..d, ..h, ..w])?, to)
    }

    fn view<'a, R: Float>(self, shape: &[usize], elements: &'a mut [R]) -> Result<ViewMut<'a, R>> {
        let ([d, h, w], count) = (self.lens, shape[0] * shape[1] * shape[2]);
        let rows = ViewMut::from(&mut elements[..count * self.pitch]);
        let rows = rows.into_reshape_mut([count, self.pitch])?;
        let planes = rows.try_into_slice_axis_mut(1, ..d * h * w)?;
        planes.into_reshape_mut([shape[0], shape[1], shape[2], d, h, w])
    }
}
