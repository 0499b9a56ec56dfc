//! `any` and `all`, which stop at an element that decides, and bytes down columns.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tensor_core::prelude::*;
use tensor_core::{Isa, s, with_isa, with_threads};

#[test]
fn one_element_decides_from_anywhere_and_only_for_its_own_row() {
    let columns = 400_011;
    let mut x = Tensor::<u8>::zeros([3, columns]);
    for threads in [1, 4] {
        for column in [0, 16_383, 16_384, 70_000, 300_000, columns - 1] {
            let row = column % 3;
            x[[row, column]] = 7;
            let expected = [0, 1, 2].map(|other| other == row);
            with_threads(threads, || {
                assert!(x.any() && !x.equal(0).all() && x.t().any());
                assert_eq!(x.any_axes([1]).to_vec(), expected);
                assert_eq!(x.equal(0).all_axes([1]).to_vec(), expected.map(|holds| !holds));
                assert_eq!(x.slice(s![.., 1..]).any(), column > 0);
            });
            x[[row, column]] = 0;
        }
        assert!(with_threads(threads, || !x.any() && x.equal(0).all()));
    }
}

#[test]
fn a_closure_sees_every_element_even_after_one_decides() {
    let (x, calls) = (Tensor::<u8>::ones([100_000]), AtomicUsize::new(0));
    assert!(x.map(|_| calls.fetch_add(1, Relaxed) < usize::MAX).any());
    assert_eq!(calls.into_inner(), 100_000);
}

#[test]
fn bytes_down_columns_match_a_plain_loop() {
    for [rows, columns] in [[1, 64], [3, 65], [131, 95], [70, 96], [9, 1100], [261, 4096 + 70]] {
        // Each column has its own least and greatest, in rows of its own.
        let byte = |row: usize, column: usize| match (row + column) % rows {
            0 => 130 + (column % 101) as u8,
            1 => (column % 89) as u8,
            _ => 100,
        };
        let values = (0..rows * columns).map(|k| byte(k / columns, k % columns)).collect();
        let x = Tensor::from_vec([rows, columns], values).unwrap();
        let down = |column| (0..rows).map(move |row| byte(row, column));
        let greatest: Vec<_> = (0..columns).map(|column| down(column).max().unwrap()).collect();
        let least: Vec<_> = (0..columns).map(|column| down(column).min().unwrap()).collect();
        for isa in Isa::available() {
            with_isa(isa, || {
                assert_eq!(x.max_axes([0]).to_vec(), greatest);
                assert_eq!(x.min_axes([0]).to_vec(), least);
                assert!(
                    x.gt(200).any_axes([0]).iter().zip(&greatest).all(|(&a, &b)| a == (b > 200))
                );
                assert!(x.gt(40).all_axes([0]).iter().zip(&least).all(|(&a, &b)| a == (b > 40)));
            });
        }
    }
}
