//! From the bytes after a header to a tensor, for every binary format.
//!
//! Elements go straight into the tensor where they can, and else through a buffer that is small
//! beside it.

use super::convert::convert;
use super::fault::{check_length, malformed, refused};
use super::info::{Info, Stored};
use super::source::{Source, in_pieces};
use super::{bytes, slabs};
use crate::engine::layout::Layout;
use crate::{Element, Error, Tensor, View};
use std::io::{self, Read};

/// Bytes of a file that one step reads: few enough to still be in the cache for the next.
const STEP: usize = 256 << 10;

/// How a tensor's elements are laid out in a file.
#[derive(Clone, Debug)]
pub struct Encoding {
    pub info: Info,
    pub is_big_endian: bool,
    /// Whether the first axis is the fastest.
    pub is_column_major: bool,
}

/// What to do about a stored type other than the one asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mismatch {
    Cast,
    /// Refuse it, and name the function that casts.
    Refuse(&'static str),
}

/// Where the elements are.
pub enum Body<'a> {
    /// From an offset of a file on.
    At(&'a Source, u64),
    Stream(&'a mut dyn Read),
}

impl Encoding {
    /// Makes every check that needs no elements, given the bytes that the file has for them.
    pub fn check<T: Element>(&self, available: u64, mismatch: Mismatch) -> io::Result<Checked<'_>> {
        let Info { shape, stored } = &self.info;
        let (name, wanted) = (stored.name(), T::DTYPE);
        let size = stored.size().ok_or_else(|| {
            refused(format!(
                "its elements are {name}, which cannot be read as {wanted} or any other type"
            ))
        })?;
        if let Mismatch::Refuse(remedy) = mismatch
            && *stored != Stored::Element(wanted)
        {
            return Err(refused(format!(
                "its elements are {name}, not {wanted}: `{remedy}` converts them"
            )));
        }
        let len = match Layout::row_major(shape, wanted) {
            Ok(layout) => layout.len(),
            Err(error @ Error::Rank { .. }) => return Err(refused(error)),
            Err(error) => return Err(malformed(error)),
        };
        check_length(
            &format!("data, {shape:?} of {name},"),
            (len as u64).saturating_mul(size as u64),
            available,
        )?;
        Ok(Checked { encoding: self, size })
    }
}

/// An encoding that the file is known to have the bytes for.
pub struct Checked<'a> {
    encoding: &'a Encoding,
    /// Bytes in a stored element.
    size: usize,
}

impl Checked<'_> {
    pub fn read<T: Element>(&self, mut body: Body<'_>) -> io::Result<Tensor<T>> {
        let shape = self.encoding.info.shape();
        #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
        if let Body::At(source, offset) = body
            && self.encoding.info.stored == Stored::Element(T::DTYPE)
            && self.encoding.is_big_endian == cfg!(target_endian = "big")
            && !self.encoding.is_column_major
            && let Some(tensor) = source.read_verbatim(shape, offset)?
        {
            return Ok(tensor);
        }
        let mut tensor = Tensor::try_zeros(shape)?;
        let reversed = Vec::from_iter((0..shape.len() as isize).rev());
        if !self.encoding.is_column_major || tensor.permute(&reversed).is_contiguous() {
            self.fill(&mut body, tensor.as_slice_mut().expect("it is new"))?;
            return Ok(tensor);
        }
        let mut buffer = Tensor::<T>::try_zeros([slabs::limit(tensor.len()).min(tensor.len())])?;
        let buffer = buffer.as_slice_mut().expect("it is new");
        let mut in_file_order = tensor.permute_mut(&reversed);
        for entries in slabs::of(&Vec::from(in_file_order.shape())) {
            let mut slab = in_file_order.try_slice_mut(entries)?;
            let elements = &mut buffer[..slab.len()];
            self.fill(&mut body, elements)?;
            slab.try_assign(View::from_slice(slab.shape(), elements)?)?;
        }
        Ok(tensor)
    }

    /// Reads the next elements of `body`.
    fn fill<T: Element>(&self, body: &mut Body<'_>, out: &mut [T]) -> io::Result<()> {
        let (source, offset) = match body {
            Body::Stream(reader) => {
                return self.fill_by(out, &mut |bytes| reader.read_exact(bytes));
            }
            Body::At(source, offset) => (*source, offset),
        };
        let start = *offset;
        *offset += (out.len() * self.size) as u64;
        in_pieces(out, &|first, piece| {
            let mut next = start + (first * self.size) as u64;
            self.fill_by(piece, &mut |bytes| {
                let offset = next;
                next += bytes.len() as u64;
                source.read_exact_at(bytes, offset)
            })
        })
    }

    fn fill_by<T: Element>(
        &self,
        out: &mut [T],
        read: &mut dyn FnMut(&mut [u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let Encoding { info: Info { stored, .. }, is_big_endian, .. } = self.encoding;
        let mut read_native = |bytes: &mut [u8]| {
            read(bytes)?;
            if *is_big_endian != cfg!(target_endian = "big") {
                bytes::swap(bytes, self.size);
            }
            io::Result::Ok(())
        };
        let mut buffer = Vec::new();
        for step in out.chunks_mut(STEP / self.size) {
            match bytes::of_mut(step).filter(|_| *stored == Stored::Element(T::DTYPE)) {
                Some(bytes) => read_native(bytes)?,
                None => {
                    buffer.resize(step.len() * self.size, 0);
                    read_native(&mut buffer)?;
                    convert(stored, &buffer, step);
                }
            }
        }
        Ok(())
    }
}
