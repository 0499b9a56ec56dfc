//! Sums and maxima over boxes of an image: the one primitive behind pooling and segment operations.
//!
//! A table gives each output position a span of each axis, and the box that they make is folded in
//! row-major order, apart for each channel. That order is the same on every device, instruction set
//! and thread count, so the bits are too. Spans are clipped to the input, so any table is safe.
#![allow(unsafe_code)]

mod cpu;

pub use crate::device::regions::{Folding, Regions, SHORT_SUM};

use crate::{Device, Float, Result, Tensor, View, ViewMut};

/// The safe way to [`Folding`]: the tables of [`Regions`], owned.
pub(crate) struct Boxes<D: Device> {
    /// Its first axis may have length 1, if all entries have the same spans.
    pub spans: Tensor<i64, D>,
    pub steps: [usize; 3],
    pub images: Option<Tensor<i64, D>>,
}

impl<D: Device> Boxes<D> {
    /// See [`Folding::sum_regions`].
    pub fn sum<In: Float, Out: Float<Real = In::Real>>(
        &self,
        input: View<In, D>,
        divisors: Option<&Tensor<In::Real, D>>,
        output: ViewMut<Out, D>,
    ) -> Result<()> {
        if let Some(divisors) = divisors {
            assert_eq!(divisors.shape(), &output.shape()[2..]);
            input.device().check_same(divisors.device())?;
        }
        let Some(regions) = self.between(input, &output)? else { return Ok(()) };
        // SAFETY: everything was just checked, and the output is borrowed exclusively.
        unsafe { input.device().sum_regions::<In, Out>(&regions, divisors.map(Tensor::raw)) }
    }

    /// See [`Folding::max_regions`].
    pub fn max<T: Float>(
        &self,
        input: View<T, D>,
        output: ViewMut<T, D>,
        places: Option<ViewMut<i64, D>>,
    ) -> Result<()> {
        if let Some(places) = &places {
            assert_eq!(places.shape(), output.shape());
            input.device().check_same(places.device())?;
        }
        let Some(regions) = self.between(input, &output)? else { return Ok(()) };
        // SAFETY: everything was just checked, and both outputs are borrowed exclusively.
        unsafe { input.device().max_regions::<T>(&regions, places.as_ref().map(ViewMut::raw)) }
    }

    /// Checks the invariants, unless there is nothing to write.
    fn between<In: Float, Out: Float>(
        &self,
        input: View<In, D>,
        output: &ViewMut<Out, D>,
    ) -> Result<Option<Regions>> {
        let device = input.device();
        device.check_same(output.device())?;
        device.check_same(self.spans.device())?;
        if output.is_empty() {
            return Ok(None);
        }
        let (&[images, channels, depth, height, width], &[entries, also_channels, d, h, w]) =
            (input.shape(), output.shape())
        else {
            unreachable!("regions have five axes")
        };
        assert_eq!(channels, also_channels);
        match &self.images {
            Some(table) => {
                assert!(table.shape() == [entries] && images > 0);
                device.check_same(table.device())?;
            }
            None => assert_eq!(images, entries),
        }
        assert_eq!(self.spans.shape()[1..], [d + h + w, 2]);
        let lens = [depth, height, width];
        Ok(Some(Regions {
            input: *input.raw(),
            output: *output.raw(),
            spans: self.spans.raw().broadcast_to([entries, d + h + w, 2])?,
            steps: [0, 1, 2].map(|axis| self.steps[axis].min(lens[axis]).max(1)),
            images: self.images.as_ref().map(|table| *table.raw()),
        }))
    }
}
