//! Finds the inputs whose elements another input brings to the cache, as in a stencil.

use crate::engine::raw::RawView;

/// The inputs that do not mostly overlap an earlier one.
pub fn distinct_inputs<'a>(inputs: &'a [&'a RawView]) -> impl Iterator<Item = &'a RawView> {
    let is_new = |&k: &usize| !inputs[..k].iter().any(|earlier| overlaps(inputs[k], earlier));
    (0..inputs.len()).filter(is_new).map(|k| inputs[k])
}

/// Whether two views are alike, and at most a quarter of their rows and of their columns apart.
fn overlaps(view: &RawView, other: &RawView) -> bool {
    let (layout, strides) = (&view.layout, view.layout.strides());
    let distance = view.ptr.addr().abs_diff(other.ptr.addr()) / view.dtype.size();
    let is_near = || match (layout.shape(), strides) {
        ([.., columns], [.., down, 1]) => {
            let pitch = down.unsigned_abs().max(1);
            (distance % pitch).min(pitch - distance % pitch) <= columns / 4
        }
        _ => distance == 0 || strides == [1],
    };
    distance <= layout.distinct_len() / 4
        && layout.same_shape(&other.layout)
        && strides == other.layout.strides()
        && is_near()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType;
    use crate::engine::layout::Layout;

    #[test]
    fn only_inputs_that_mostly_overlap_an_earlier_one_are_left_out() {
        let window = |row: usize, column: usize| RawView {
            ptr: std::ptr::without_provenance_mut(4 * (1 + row * 1000 + column)),
            layout: Layout::from_axes([(100, 1000), (400, 1)], DType::F32).unwrap(),
            dtype: DType::F32,
        };
        let count = |inputs: &[&RawView]| distinct_inputs(inputs).count();
        assert_eq!(count(&[&window(1, 1), &window(0, 1), &window(1, 2)]), 1);
        assert_eq!(count(&[&window(0, 0), &window(0, 0)]), 1);
        assert_eq!(count(&[&window(0, 0), &window(0, 500), &window(100, 0)]), 3);
    }
}
