//! Writes the PTX that the main operations launch, for `scripts/read-sass`.
//!
//! Its arguments are the path of a driver, such as the stand-in, and a folder to write to.
#![allow(unsafe_code)]

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use tensor_core::prelude::*;
use tensor_core::{Result, bf16, f16, nn, s};
use tensor_cuda::testing::{self, Settings};
use tensor_cuda::{Cuda, MatmulMode};

struct Recording {
    gpu: Cuda,
    loaded: Arc<Mutex<Vec<String>>>,
    folder: PathBuf,
}

impl Recording {
    /// Writes the modules that `work` is the first to load.
    fn keep<R>(&self, name: &str, work: impl FnOnce() -> R) {
        self.loaded.lock().unwrap().clear();
        work();
        for (position, module) in self.loaded.lock().unwrap().iter().enumerate() {
            let path = self.folder.join(format!("{name} {}.ptx", position + 1));
            std::fs::write(path, module).expect("the folder is writable");
        }
    }

    fn operations<T: Float>(&self) -> Result<()> {
        let zeros = |shape: [usize; 2]| Tensor::<T, _>::zeros_on(shape, &self.gpu);
        let (mut a, b, p) = (zeros([64, 64])?, zeros([64, 64])?, 0.5);
        let named = |operation: &str| format!("{} {operation}", T::DTYPE);
        self.keep(&named("axpy"), || tensor!(a = a * p + b));
        self.keep(&named("gelu"), || tensor!(a = b.gelu()));
        self.keep(&named("add a row"), || tensor!(a += b.slice(s![0, ..])));
        self.keep(&named("add transposed"), || tensor!(a += b.t()));
        self.keep(&named("add flipped"), || tensor!(a += b.flip(1)));
        self.keep(&named("sum rows"), || b.sum_axes([1]));
        self.keep(&named("max columns"), || b.max_axes([0]));
        let (rows, gamma) = (zeros([4, 1024])?, zeros([1, 1024])?.into_shape([1024])?);
        self.keep(&named("softmax"), || nn::softmax(&rows, -1).unwrap());
        self.keep(&named("layer norm"), || nn::layer_norm(&rows, &gamma, &gamma, 1e-5).unwrap());
        self.keep(&named("matvec"), || b.slice(s![..1, ..]).matmul(&b).unwrap());
        self.keep(&named("small matmul"), || a.matmul(&b).unwrap());
        let (tall, wide) = (zeros([256, 8])?, zeros([8, 128])?);
        self.keep(&named("large matmul"), || tall.matmul(&wide).unwrap());
        let long = zeros([2, 2048])?;
        self.keep(&named("split matmul"), || long.matmul(long.t()).unwrap());
        Ok(())
    }
}

fn main() -> Result<()> {
    let [_, driver, folder] = &Vec::from_iter(std::env::args())[..] else {
        panic!("expected the path of a driver, and a folder")
    };
    // SAFETY: the user vouches for the driver.
    unsafe { testing::use_driver(Path::new(driver))? };
    let loaded = Arc::<Mutex<Vec<String>>>::default();
    let list = loaded.clone();
    let on_load = Box::new(move |module: &str| list.lock().unwrap().push(module.to_owned()));
    let gpu = testing::isolated(0, Settings { on_load: Some(on_load), ..Settings::default() })?;
    gpu.set_matmul_mode(MatmulMode::OwnKernels);
    let recording = Recording { gpu, loaded, folder: folder.into() };
    recording.operations::<f32>()?;
    recording.operations::<f16>()?;
    recording.operations::<bf16>()
}
