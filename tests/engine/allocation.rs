//! Counts what the calling thread allocates.

use crate::allocator::BYTES;
use tensor_core::prelude::*;
use tensor_core::{Isa, s, with_threads};

/// The bytes that assignments with all kinds of strides allocate, on matrices of side `n`.
fn allocated_by_assignments(n: usize) -> usize {
    let (mut a, b) = (Tensor::<f32>::zeros([n, n]), Tensor::<f32>::ones([n, n]));
    let views =
        [b.view(), b.t(), b.flip(1), b.slice(s![0]), b.slice(s![.., ..1]), b.slice(s![0, 0])];
    Isa::current();
    BYTES.set(0);
    for (x, y) in views.into_iter().zip(views.into_iter().cycle().skip(1)) {
        a.update(|a| a + x * y);
        a.t_mut().update(|a| a + x * y);
        let (x, y) = (
            x.broadcast_to([n, n]).slice(s![.., ..3]),
            y.broadcast_to([n, n]).slice(s![.., ..6;2]),
        );
        a.slice_mut(s![.., ..6;2]).update(|a| a + x * y);
    }
    let bytes = BYTES.get();
    assert_eq!([a[[1, 0]], a[[1, 1]]], [18.0, 12.0]);
    bytes
}

#[test]
fn a_small_assignment_allocates_nothing() {
    assert_eq!(allocated_by_assignments(7) + allocated_by_assignments(70), 0);
}

#[test]
fn a_large_assignment_allocates_little() {
    assert_eq!(with_threads(1, || allocated_by_assignments(500)), 0);
    assert!(with_threads(2, || allocated_by_assignments(500)) <= 64 << 10);
}

#[test]
fn reused_memory_never_shows_its_old_contents() {
    for round in 1..4 {
        assert!(Tensor::<i32>::zeros([100_003]).iter().all(|&x| x == 0));
        assert!(Tensor::full([100_003], round).iter().all(|&x| x == round));
    }
    Cpu.release_spare_memory();
    BYTES.set(0);
    let _fresh = Tensor::full([100_003], 1);
    assert!(BYTES.get() >= 400_012);
}

#[test]
fn a_small_result_reuses_the_block_of_the_last_of_its_size() {
    let x = Tensor::<f32>::iota(100);
    drop(x.sqrt().eval());
    BYTES.set(0);
    assert_eq!((&x + 1.0).eval()[[99]], 100.0);
    assert_eq!(BYTES.get(), 0);
    // As many bytes, with another alignment, must not become a vector of this type.
    assert_eq!(Tensor::full([50], 2.0f64).into_vec(), [2.0; 50]);
    assert!(BYTES.get() >= 400);
    drop(x.sqrt().eval());
    assert_eq!(Tensor::<f32>::zeros([100]).to_vec(), [0.0; 100]);
    Cpu.release_spare_memory();
    BYTES.set(0);
    drop(x.sqrt().eval());
    assert!(BYTES.get() >= 400);
}

/// The allocator would hand their pages back to the system each time.
#[test]
fn results_that_are_freed_together_are_all_reused() {
    for len in [1000, 10_000, 25_000] {
        let x = Tensor::<f32>::iota(len);
        let results = || [1.0, 2.0, 3.0, 4.0, 5.0].map(|k| with_threads(1, || (&x * k).eval()));
        drop(results());
        BYTES.set(0);
        assert!(results().iter().zip(1..).all(|(y, k)| y[[len - 1]] == (k * (len - 1)) as f32));
        let zeros = [x.zeros_like(), x.zeros_like()];
        assert!(zeros.iter().all(|zeros| zeros.iter().all(|&x| x == 0.0)));
        assert!(BYTES.get() < 4 * len, "{len} elements");
        Cpu.release_spare_memory();
        drop(results());
        assert!(BYTES.get() >= 5 * 4 * len, "{len} elements");
    }
}

#[test]
fn a_sort_reuses_the_scratch_of_the_last() {
    let sorted = |len: usize| {
        let x = Tensor::<i32>::iota(len);
        BYTES.set(0);
        let (values, _) = with_threads(1, || x.flip(0).sort(0));
        assert!(values == x);
        BYTES.get()
    };
    sorted(10_000);
    // That has two words for each element. Only the counts of the digits are new.
    assert!(sorted(10_000) < 8 * 10_000);
}

#[test]
fn a_tensor_can_outlive_the_spare_blocks_of_its_thread() {
    struct Late(std::sync::mpsc::Sender<f32>);

    impl Drop for Late {
        fn drop(&mut self) {
            self.0
                .send(
                    Tensor::<f32>::iota(10).sqrt().eval()[[9]]
                        + Tensor::<f32>::zeros([25_000])[[0]],
                )
                .unwrap();
        }
    }

    thread_local!(static LATE: std::cell::OnceCell<Late> = const { std::cell::OnceCell::new() });
    let (sender, receiver) = std::sync::mpsc::channel();
    // Destructors run from the last that was registered.
    std::thread::spawn(|| {
        LATE.with(|late| _ = late.set(Late(sender)));
        drop([10, 25_000].map(Tensor::<f32>::iota));
    });
    assert_eq!(receiver.recv(), Ok(3.0));
}

#[test]
fn many_buffered_operands_still_fit_on_the_stack() {
    let (b, row) = (Tensor::<f32>::ones([400, 3]), Tensor::<f32>::ones([3]));
    let mut a = b.zeros_like();
    BYTES.set(0);
    for rows in 250..400 {
        let (b, mut a) = (b.slice(s![..rows]), a.slice_mut(s![..rows]));
        let four = b + &row + b + &row;
        with_threads(1, || a.assign(four + four + four + four + &row));
    }
    assert_eq!((BYTES.get(), a[[398, 2]]), (0, 17.0));
}

#[test]
#[cfg(not(debug_assertions))]
fn dozens_of_operands_with_ragged_rows_fit_a_small_stack() {
    let work = || {
        for [rows, columns] in [[33, 2047], [5001, 3]] {
            let (b, row) = (Tensor::<f32>::ones([rows, columns]), Tensor::<f32>::ones([columns]));
            let (mut a, eight) = (b.zeros_like(), &b + &row + &b + &b + &b + &b + &b + &b);
            let third = eight + eight + eight;
            with_threads(1, || a.assign(third + third + third));
            assert!(a.iter().all(|&sum| sum == 72.0));
        }
    };
    std::thread::Builder::new().stack_size(128 << 10).spawn(work).unwrap().join().unwrap();
}

#[test]
fn huge_masks_of_wide_operands_allocate_nothing() {
    let (x, row) = (Tensor::<f64>::zeros([700, 2048]), Tensor::<f64>::iota(2048));
    let (mut mask, gap) = (Tensor::<bool>::zeros([700, 2048]), &x - &row);
    BYTES.set(0);
    with_threads(1, || mask.assign((gap * gap + gap * gap).lt(3.0)));
    assert_eq!((BYTES.get(), mask[[699, 1]], mask[[699, 2]]), (0, true, false));
}

#[test]
fn topk_of_an_expression_does_not_hold_all_of_it() {
    let x = Tensor::<f32>::iota(1 << 20);
    BYTES.set(0);
    let (_, indices) = with_threads(1, || (-&x).topk(2, 0)).unwrap();
    assert!(BYTES.get() < 1 << 20, "{} bytes", BYTES.get());
    assert_eq!(indices.to_vec(), [0, 1]);
}
