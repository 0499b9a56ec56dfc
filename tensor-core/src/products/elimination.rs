//! Inverts a small matrix by Gaussian elimination, in less time than faer takes to start.

/// A pivot must be so many times its rounding error, so that faer alone decides what is singular.
const MARGIN: f64 = 1024.0;

/// Writes the inverse of a row-major matrix of `n` rows, and says whether it did. It does not if the
/// matrix is large, is nearly singular, or overflows.
pub fn invert(n: usize, matrix: &[f64], inverse: &mut [f64]) -> bool {
    match n {
        2 => invert_within::<2>(2, matrix, inverse),
        3 => invert_within::<3>(3, matrix, inverse),
        4 => invert_within::<4>(4, matrix, inverse),
        ..=8 => invert_within::<8>(n, matrix, inverse),
        9..=12 => invert_within::<12>(n, matrix, inverse),
        13..=16 => invert_within::<16>(n, matrix, inverse),
        _ => false,
    }
}

/// Rows are padded to `WIDTH`, so that the loops along them have a constant length.
#[inline(always)]
fn invert_within<const WIDTH: usize>(n: usize, matrix: &[f64], inverse: &mut [f64]) -> bool {
    // Row operations make the first upper triangular, and the second the inverse.
    let (mut upper, mut right) = ([[0.0; WIDTH]; WIDTH], [[0.0; WIDTH]; WIDTH]);
    for (i, row) in matrix.chunks_exact(n).enumerate().take(n) {
        upper[i][..n].copy_from_slice(row);
        right[i][i] = 1.0;
    }
    for k in 0..n {
        let size = |i: usize| upper[i][k].abs();
        let pivot = (k + 1..n).fold(k, |best, i| if size(i) > size(best) { i } else { best });
        upper.swap(k, pivot);
        right.swap(k, pivot);
        // No multiplier is above 1, so this bounds the terms that made the pivot.
        let terms: f64 = (0..=k).map(|i| upper[i][k].abs()).sum();
        let is_clear = upper[k][k].abs() > terms * (MARGIN * f64::EPSILON * n as f64);
        if !is_clear {
            return false;
        }
        let (upper_row, right_row) = (upper[k], right[k]);
        for i in k + 1..n {
            let multiplier = upper[i][k] / upper_row[k];
            subtract(&mut upper[i], multiplier, &upper_row);
            subtract(&mut right[i], multiplier, &right_row);
        }
    }
    for k in (0..n).rev() {
        let mut row = right[k];
        (k + 1..n).for_each(|i| subtract(&mut row, upper[k][i], &right[i]));
        right[k] = row.map(|element| element / upper[k][k]);
        inverse[k * n..][..n].copy_from_slice(&right[k][..n]);
    }
    inverse.iter().fold(true, |all, element| all & element.is_finite())
}

#[inline(always)]
fn subtract<const WIDTH: usize>(row: &mut [f64; WIDTH], multiplier: f64, other: &[f64; WIDTH]) {
    (0..WIDTH).for_each(|j| row[j] -= multiplier * other[j]);
}
