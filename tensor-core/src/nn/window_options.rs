//! How users describe sliding windows.

use super::window::Windows;
use crate::options::setters;
use crate::{Error, Result};

/// A setting for each spatial axis, made from one `usize` for all of them or from an array or a
/// slice with one for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerAxis {
    values: [usize; 3],
    /// How many were given, unless one stands for all.
    count: Option<usize>,
}

impl From<usize> for PerAxis {
    fn from(value: usize) -> Self {
        Self { values: [value; 3], count: None }
    }
}

impl From<&[usize]> for PerAxis {
    fn from(given: &[usize]) -> Self {
        let values = [0, 1, 2].map(|axis| given.get(axis).copied().unwrap_or(0));
        Self { values, count: Some(given.len()) }
    }
}

impl<const AXES: usize> From<[usize; AXES]> for PerAxis {
    fn from(given: [usize; AXES]) -> Self {
        Self::from(&given[..])
    }
}

impl PerAxis {
    /// The value for each spatial axis of `shape`, which has one to three.
    pub(super) fn on(&self, name: &str, shape: &[usize]) -> Result<&[usize]> {
        let axes = shape.len() - 2;
        match self.count {
            Some(count) if count != axes => Err(Error::Shape(format!(
                "the {name} is given for {count} axes, but shape {shape:?} has {axes} spatial axes"
            ))),
            _ => Ok(&self.values[..axes]),
        }
    }

    pub(super) fn positive_on(&self, name: &str, shape: &[usize]) -> Result<&[usize]> {
        match self.on(name, shape)? {
            values if values.contains(&0) => Err(Error::Argument(format!(
                "the {name} is {values:?}, but must be at least 1 on every axis"
            ))),
            values => Ok(values),
        }
    }
}

/// How the window of a convolution moves: `ConvOptions::default().stride(2).padding([1, 0])`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConvOptions {
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    pub(super) groups: usize,
}

impl Default for ConvOptions {
    fn default() -> Self {
        Self { stride: 1.into(), padding: 0.into(), dilation: 1.into(), groups: 1 }
    }
}

setters! { ConvOptions:
    /// The distance between windows. By default 1.
    stride: impl Into<PerAxis>;
    /// The zeros before and after each axis. By default none.
    padding: impl Into<PerAxis>;
    /// The distance between the cells of a window. By default 1.
    dilation: impl Into<PerAxis>;
    /// Into how many parts to cut the input and output channels, each convolved apart. By default 1.
    groups: usize;
}

/// The window of a pooling: `PoolOptions::new(3).stride(2).padding(1)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolOptions {
    size: PerAxis,
    stride: PerAxis,
    padding: PerAxis,
    dilation: PerAxis,
    ceil_mode: bool,
    pub(super) include_pad: bool,
}

impl PoolOptions {
    /// Windows of `size` cells, side by side.
    pub fn new(size: impl Into<PerAxis>) -> Self {
        let (size, padding, dilation) = (size.into(), 0.into(), 1.into());
        Self { size, stride: size, padding, dilation, ceil_mode: false, include_pad: false }
    }

    /// The shape of the result of pooling an input of this shape.
    pub fn output_shape(&self, input: impl AsRef<[usize]>) -> Result<Vec<usize>> {
        let windows = self.windows(input.as_ref())?;
        Ok(windows.output_shape(windows.channels))
    }

    pub(super) fn windows(&self, shape: &[usize]) -> Result<Windows> {
        let Self { size, stride, padding, dilation, ceil_mode, .. } = *self;
        Windows::new(shape, [size, stride, padding, dilation], ceil_mode)
    }
}

setters! { PoolOptions:
    /// The distance between windows. By default their size.
    stride: impl Into<PerAxis>;
    /// How far windows reach before and after each axis. By default 0. Every window must still hold
    /// a cell of the input.
    padding: impl Into<PerAxis>;
    /// The distance between the cells of a window. By default 1.
    dilation: impl Into<PerAxis>;
    /// Whether to keep a last window that overhangs the padding, unless it starts past the input.
    /// By default no.
    ceil_mode: bool;
    /// Whether an average counts the padding in its divisor. By default no, unlike in PyTorch.
    include_pad: bool;
}

impl ConvOptions {
    pub(super) fn windows(&self, shape: &[usize], size: PerAxis) -> Result<Windows> {
        Windows::new(shape, [size, self.stride, self.padding, self.dilation], false)
    }
}
