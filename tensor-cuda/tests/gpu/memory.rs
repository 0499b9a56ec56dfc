//! The caching allocator.

use crate::harness::{Settings, calls_during, gpu_with};
use tensor_core::prelude::*;

#[test]
fn eval_reuses_the_memory_of_dropped_tensors() {
    let gpu = gpu_with(Settings::default());
    let x = Tensor::<f32, _>::ones_on([10_000], &gpu).unwrap();
    let calls = calls_during(|| {
        for len in 9_950..10_000 {
            _ = x.slice(tensor_core::s![..len]).sqrt().eval();
        }
    });
    assert!(calls.is_none_or(|calls| calls.allocations == 1), "{calls:?}");
    let memory = gpu.memory_use().unwrap();
    assert_eq!((memory.in_use, memory.cached), (40_960, 40_960));
}

#[test]
fn zeros_are_zero_in_reused_memory() {
    let gpu = gpu_with(Settings::default());
    let address = Tensor::<i64, _>::full_on([100], -1, &gpu).unwrap().as_ptr();
    let zeros = Tensor::<i64, _>::zeros_on([100], &gpu).unwrap();
    assert_eq!((zeros.as_ptr(), zeros.to_vec()), (address, vec![0; 100]));
}

#[test]
fn queued_work_keeps_its_operands_though_they_are_dropped_and_reused() {
    let gpu = gpu_with(Settings::default());
    let mut total = Tensor::<i32, _>::zeros_on([50_000], &gpu).unwrap();
    for step in 1..=20 {
        total += &Tensor::full_on([50_000], step, &gpu).unwrap();
        _ = Tensor::<i32>::full([50_000], -999).to_device(&gpu).unwrap();
    }
    assert_eq!(total.to_vec(), [210; 50_000]);
}

#[test]
fn releasing_the_cache_leaves_live_tensors_alone() {
    let gpu = gpu_with(Settings::default());
    let kept = Tensor::from([1u8, 2]).to_device(&gpu).unwrap();
    drop(Tensor::<u8, _>::zeros_on([1 << 20], &gpu).unwrap());
    assert_eq!(gpu.memory_use().unwrap().cached, 1 << 20);
    gpu.release_cached_memory().unwrap();
    let memory = gpu.memory_use().unwrap();
    assert_eq!((memory.in_use, memory.cached, kept.to_vec()), (256, 0, vec![1, 2]));
    assert!(0 < memory.free && memory.free < memory.total);
}

#[test]
fn small_uploads_seldom_wait_and_keep_their_values() {
    let gpu = crate::harness::gpu();
    let mut copies = Vec::new();
    let calls = crate::harness::calls_during(|| {
        copies.extend((0..60).map(|k| Tensor::full([10_000], k).to_device(&gpu).unwrap()));
    });
    assert!(calls.is_none_or(|calls| calls.waits == 2), "{calls:?}");
    for (k, copy) in (0..).zip(copies) {
        assert_eq!(copy.to_vec(), [k; 10_000]);
    }
}
