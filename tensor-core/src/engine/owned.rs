//! An owned array whose element type is known only at run time.

use super::layout::Layout;
use super::raw::RawView;
use super::{Backend, Contents};
use crate::{DType, Result};

/// A row-major array and the memory that holds it. Its elements may not be initialised yet.
pub struct Owned<D: Backend> {
    pub(crate) raw: RawView,
    pub(crate) memory: D::Memory,
    pub(crate) device: D,
}

impl<D: Backend> Owned<D> {
    /// Allocates `layout`, which is row-major and was made for `dtype`.
    #[inline]
    pub(crate) fn allocate(
        layout: Layout,
        dtype: DType,
        device: &D,
        contents: Contents,
    ) -> Result<Self> {
        debug_assert!(layout.is_row_major());
        let (memory, ptr) = device.allocate(dtype, layout.len(), contents)?;
        Ok(Self { raw: RawView { ptr, layout, dtype }, memory, device: device.clone() })
    }
}
