//! The checked shapes of a convolution.

use crate::engine::layout::volume;
use crate::nn::ConvOptions;
use crate::nn::window::{Windows, check_images};
use crate::{Error, Result};

pub(super) struct Convolution {
    pub windows: Windows,
    pub filters: usize,
    pub groups: usize,
}

impl Convolution {
    pub fn new(input: &[usize], weight: &[usize], options: ConvOptions) -> Result<Self> {
        check_images(input)?;
        let groups = options.groups;
        if groups == 0 {
            return Err(Error::Argument(
                "the number of groups is 0, but must be at least 1".into(),
            ));
        }
        let problem = if weight.len() != input.len() {
            "their ranks differ".to_owned()
        } else if weight[1].checked_mul(groups) != Some(input[1]) {
            let (has, takes) = (input[1], weight[1]);
            format!(
                "the input has {has} channels, but the weight takes {takes} in each of {groups} groups"
            )
        } else if !weight[0].is_multiple_of(groups) {
            format!("{} filters do not make {groups} equal groups", weight[0])
        } else {
            let windows = options.windows(input, weight[2..].into())?;
            return Ok(Self { windows, filters: weight[0], groups });
        };
        Err(Error::Shape(format!(
            "cannot convolve shape {input:?} with a weight of shape {weight:?}: {problem}"
        )))
    }

    pub fn output_shape(&self) -> Vec<usize> {
        self.windows.output_shape(self.filters)
    }

    /// The channels and the filters of one group.
    pub fn in_each_group(&self) -> [usize; 2] {
        [self.windows.channels / self.groups, self.filters / self.groups]
    }

    /// Whether each cell of the input is one window.
    pub fn is_pointwise(&self) -> bool {
        self.windows.axes.iter().all(|slide| (slide.size, slide.stride, slide.padding) == (1, 1, 0))
    }

    /// From its output back to its input, if it [`is_pointwise`](Self::is_pointwise).
    pub fn reversed(&self) -> Self {
        let windows = Windows { channels: self.filters, ..self.windows };
        Self { windows, filters: self.windows.channels, ..*self }
    }

    /// The terms of each output.
    #[inline]
    pub fn depth(&self) -> usize {
        self.windows.channels / self.groups * self.windows.cells()
    }

    /// The cells of the input for each window, away from the edges.
    pub fn spacing(&self) -> usize {
        volume(self.strides())
    }

    pub fn strides(&self) -> [usize; 3] {
        self.windows.axes.map(|slide| slide.stride)
    }

    /// Along each axis, the strides from a window's first cell to its last, rounded up.
    pub fn reach(&self) -> [usize; 3] {
        self.windows.axes.map(|slide| (slide.extent(1) - 1).div_ceil(slide.stride))
    }

    /// Roughly, the time that one core takes for it, or for either gradient.
    pub fn nanoseconds(&self) -> usize {
        volume([self.windows.images, self.windows.positions(), self.filters, self.depth()]) / 32
    }

    /// The shape of the weight as a matrix for each group.
    pub fn weight_matrices(&self) -> [usize; 3] {
        [self.groups, self.filters / self.groups, self.depth()]
    }

    /// The shape of the input with an axis for the groups, and three spatial ones.
    pub fn grouped_input(&self) -> [usize; 6] {
        let ([channels, _], [d, h, w]) = (self.in_each_group(), self.windows.inputs());
        [self.windows.images, self.groups, channels, d, h, w]
    }

    /// The same for the output.
    pub fn grouped_output(&self) -> [usize; 6] {
        let ([_, filters], [d, h, w]) = (self.in_each_group(), self.windows.outputs());
        [self.windows.images, self.groups, filters, d, h, w]
    }

    /// The same for the weight.
    pub fn grouped_weight(&self) -> [usize; 6] {
        let ([channels, filters], [d, h, w]) = (self.in_each_group(), self.windows.sizes());
        [self.groups, filters, channels, d, h, w]
    }
}
