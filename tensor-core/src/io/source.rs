//! An open file that several threads can read at once.
#![allow(unsafe_code)]

use super::fault::refused;
use crate::cpu::pool;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Mutex;

/// Opens a file whose length is known, and gives that too.
pub fn open_regular(path: &Path) -> io::Result<(File, u64)> {
    // Before opening, which would wait for a pipe's writer.
    let kind = fs::metadata(path)?.file_type();
    if !kind.is_file() {
        let what = if kind.is_dir() { "a folder" } else { "a pipe or a device" };
        return Err(refused(format!("it is {what}, but a regular file is needed")));
    }
    let file = File::open(path)?;
    let len = file.metadata()?.len();
    Ok((file, len))
}

/// Shares pieces of `out` among threads, and gives `fill` each with the index that it starts at.
/// Unless it fails, every piece has been given.
pub fn in_pieces<E: Send>(
    out: &mut [E],
    fill: &(dyn Fn(usize, &mut [E]) -> io::Result<()> + Sync),
) -> io::Result<()> {
    /// The bytes of a huge page, which two threads should not wait to fault in together.
    const PIECE: usize = 2 << 20;
    let (len, nanoseconds) = (PIECE / size_of::<E>(), size_of_val(out) / 4);
    let pieces = Vec::from_iter(out.chunks_mut(len).map(Mutex::new));
    pool::try_share(pieces.len(), nanoseconds, &|mut numbers| {
        numbers.try_for_each(|number| {
            fill(number * len, &mut pieces[number].lock().expect("each piece is taken once"))
        })
    })
}

#[derive(Debug)]
pub struct Source {
    #[cfg(unix)]
    file: File,
    #[cfg(not(unix))]
    file: Mutex<File>,
}

#[cfg(unix)]
impl Source {
    pub fn new(file: File) -> Self {
        Self { file }
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.file, buffer, offset)
    }
}

#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
impl Source {
    /// The tensor whose bytes start at `offset`, unless it is of `bool`. Its memory is not cleared
    /// first, so it can be a spare block, which takes half the time of fresh pages.
    pub fn read_verbatim<T: crate::Element>(
        &self,
        shape: &[usize],
        offset: u64,
    ) -> io::Result<Option<crate::Tensor<T>>> {
        use crate::{Cpu, DType, Tensor, engine::layout::Layout};
        use std::{mem::MaybeUninit, os::fd::AsRawFd};
        if T::DTYPE == DType::Bool {
            return Ok(None);
        }
        // SAFETY: it is returned only once every byte is written, and any bytes are elements.
        let tensor = unsafe { Tensor::<T>::uninit(Layout::row_major(shape, T::DTYPE)?, &Cpu)? };
        let first = tensor.as_ptr().cast_mut().cast::<MaybeUninit<u8>>();
        // SAFETY: that is the tensor's memory, which nothing else reaches yet.
        let bytes = unsafe { std::slice::from_raw_parts_mut(first, tensor.len() * size_of::<T>()) };
        in_pieces(bytes, &|start, piece| {
            let mut done = 0;
            while done < piece.len() {
                let (rest, at) = (&mut piece[done..], offset as i64 + (start + done) as i64);
                let (file, to) = (self.file.as_raw_fd(), rest.as_mut_ptr().cast());
                // SAFETY: it writes at most that many bytes there.
                match unsafe { libc::pread(file, to, rest.len(), at) } {
                    0 => return Err(io::ErrorKind::UnexpectedEof.into()),
                    ..0 => match io::Error::last_os_error() {
                        error if error.kind() == io::ErrorKind::Interrupted => {}
                        error => return Err(error),
                    },
                    count => done += count as usize,
                }
            }
            Ok(())
        })?;
        Ok(Some(tensor))
    }
}

#[cfg(not(unix))]
impl Source {
    pub fn new(file: File) -> Self {
        Self { file: file.into() }
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut file = self.file.lock().unwrap_or_else(std::sync::PoisonError::into_inner);
        io::Seek::seek(&mut *file, io::SeekFrom::Start(offset))?;
        io::Read::read_exact(&mut *file, buffer)
    }
}
