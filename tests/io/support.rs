//! Scratch files, the tensors of the fixtures, and a watch on allocations.

use crate::allocator::LARGEST;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use tensor_core::prelude::*;
use tensor_core::{Error, Result, io};

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/io/fixtures").join(name)
}

/// A folder that is removed when dropped.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("io-{}-{}", std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
        fs::create_dir_all(&folder).unwrap();
        Self(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// A file with these contents, in place of the last.
    pub fn file(&self, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path("file");
        // Some file systems flush a file that is truncated and written again.
        let _ = fs::remove_file(&path);
        fs::write(&path, contents).unwrap();
        path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

/// Asserts a file's error that names its path and has `words` in it.
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, words: &str) {
    let Err(error) = result else { panic!("accepted, instead of `{words}`") };
    let Error::File { path, .. } = &error else { panic!("{error:?}") };
    let message = error.to_string();
    assert!(message.starts_with(path.to_str().unwrap()) && message.contains(words), "{message}");
}

/// The kind of the cause of a file's error.
#[track_caller]
pub fn kind_of<T>(result: Result<T>) -> std::io::ErrorKind {
    let Err(Error::File { cause, .. }) = result else { panic!("expected a file's error") };
    cause.kind()
}

/// Evaluates `$body` for each tensor that `peers.py` calls `TENSORS`.
macro_rules! for_each_tensor {
    (|$name:ident, $tensor:ident: Tensor<$T:ident>| $body:expr) => {
        for_each_tensor!(@each $name $tensor $T $body;
            "f32" f32, counting(|n| n.into());
            "f64" f64, counting(|n| n.into());
            "f16" tensor_core::f16, counting(|n| n.into());
            "bf16" tensor_core::bf16, counting(|n| n.into());
            "i32" i32, counting(|n| n.into());
            "i64" i64, counting(|n| n.into());
            "u8" u8, counting(|n| n);
            "bool" bool, counting(|n| n != 0);
            "scalar" f32, Tensor::scalar(2.5);
            "empty" f32, Tensor::zeros([2, 0]);
            "vector" f32, Tensor::from([1.0, 2.0]);
        )
    };
    (@each $name:ident $tensor:ident $T:ident $body:expr; $($text:literal $ty:ty, $value:expr;)*) => {$({
        type $T = $ty;
        let ($name, $tensor): (&str, Tensor<$T>) = ($text, $value);
        $body;
    })*};
}
pub(crate) use for_each_tensor;

pub fn counting<T: Element>(convert: fn(u8) -> T) -> Tensor<T> {
    Tensor::from_vec([2, 3, 4], (0..24).map(convert).collect()).unwrap()
}

pub fn bundle() -> io::Bundle<'static> {
    let mut bundle = io::Bundle::new();
    for_each_tensor!(|name, tensor: Tensor<T>| bundle.add(name, tensor));
    bundle
}

/// A `.npy` file of version 1.0.
pub fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), data]
        .concat()
}

/// Runs `work`, and asserts that this thread asked for no more than 2 MiB at once.
#[track_caller]
pub fn without_large_allocations<R>(work: impl FnOnce() -> R) -> R {
    LARGEST.set(0);
    let result = work();
    assert!(LARGEST.get() <= 2 << 20, "{} bytes were allocated", LARGEST.get());
    result
}
