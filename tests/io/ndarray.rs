use ndarray::{ArcArray, Array, Array2, ArrayD, ArrayRef2, ArrayViewD, ArrayViewMutD, Axis, IxDyn};
use ndarray::{ShapeBuilder, array, s};
use tensor_core::{Error, check, prelude::*};

fn counting() -> Array2<f32> {
    Array::from_shape_fn((4, 6), |(row, column)| (10 * row + column) as f32)
}

#[test]
fn views_convert_both_ways_with_any_strides_and_no_copy() {
    let (array, scalar, row) = (counting(), ndarray::arr0(1f32), array![1f32, 2.0]);
    for view in [
        array.view().into_dyn(),
        array.t().into_dyn(),
        array.slice(s![..;-1, 1..;2]).into_dyn(),
        array.slice(s![1..2;-1, ..;-3]).into_dyn(),
        array.slice(s![..0, ..;-1]).into_dyn(),
        array.diag().into_dyn(),
        row.broadcast((3, 2)).unwrap().into_dyn(),
        scalar.view().into_dyn(),
    ] {
        let ours = View::try_from(view.clone()).unwrap();
        assert_eq!((ours.shape(), ours.as_ptr()), (view.shape(), view.as_ptr()));
        assert!(ours.iter().eq(view.iter()));
        let back = ArrayViewD::from(ours);
        assert_eq!((back.as_ptr(), &back), (view.as_ptr(), &view));
    }
}

#[test]
fn writes_through_converted_views_land_in_the_right_elements() {
    let (mut array, mut expected) = (counting(), counting());
    expected.slice_mut(s![..;-2, 1]).assign(&array![-1.0, -2.0]);
    ViewMut::try_from(array.slice_mut(s![..;-2, 1])).unwrap().assign(&Tensor::from([-1.0, -2.0]));
    assert_eq!(array, expected);

    let mut tensor = Tensor::<i32>::zeros([2, 3]);
    ArrayViewMutD::from(tensor.flip_mut(1).into_t_mut()).assign(&array![[1, 2], [3, 4], [5, 6]]);
    assert_eq!(tensor, Tensor::from([[5, 3, 1], [6, 4, 2]]));
    assert_eq!(ArrayViewMutD::from(tensor.slice_axis_mut(1, ..0)).shape(), [2, 0]);
    assert_eq!(ArrayViewMutD::from(tensor.unsqueeze_mut(1)).sum(), 21);
}

#[test]
fn owned_arrays_change_hands_without_moving_an_element() {
    for shape in [&[][..], &[0, 3], &[2, 3], &[70, 70]] {
        let tensor = Tensor::<f32>::iota(shape.iter().product()).into_shape(shape).unwrap();
        let (address, values) = (tensor.as_ptr(), tensor.to_vec());
        let array = ArrayD::from(tensor);
        assert!(array.as_ptr() == address || values.is_empty());
        assert_eq!((array.shape(), array.clone().as_slice()), (shape, Some(&values[..])));
        let tensor = Tensor::try_from(array).unwrap();
        assert!(tensor.as_ptr() == address || values.is_empty());
        assert_eq!(tensor.shape(), shape);
        assert_eq!(tensor.into_vec(), values);
    }
}

#[test]
fn owned_arrays_that_were_sliced_or_transposed_keep_their_values() {
    for array in [
        counting().slice_move(s![1..3, ..]),
        counting().reversed_axes(),
        counting().slice_move(s![..;-1, ..2]),
    ] {
        let tensor = Tensor::try_from(array.clone()).unwrap();
        assert_eq!(tensor.shape(), array.shape());
        assert!(tensor.into_vec().iter().eq(&array));
    }
}

#[test]
fn too_many_axes_are_an_error() {
    let array = ArrayD::<u8>::zeros(IxDyn(&[1; 9]));
    assert!(View::try_from(&array).unwrap_err().to_string().contains("rank 9"));
    assert!(Tensor::try_from(array).unwrap_err().to_string().contains("rank 9"));
}

#[test]
fn an_array_that_no_view_fits_is_an_error_of_the_macro_and_nothing_is_written() {
    let (mut deep, mut x) = (ArrayD::<f32>::ones(IxDyn(&[1; 9])), Tensor::from([7f32]));
    for error in [
        try_tensor!(x = deep).unwrap_err(),
        try_tensor!(x = grad!(x * deep, x)).unwrap_err(),
        try_tensor!(deep = x).unwrap_err(),
        try_tensor! { x = 0.0; deep = 0.0; }.unwrap_err(),
        tensor!(deep + 1.0).try_eval().unwrap_err(),
        tensor!(deep + 1.0).try_sum().unwrap_err(),
        check::compare_block!({ deep = x }).unwrap_err(),
    ] {
        assert!(matches!(error, Error::Rank { rank: 9, .. }), "{error}");
    }
    assert_eq!((x.item(), deep.sum()), (7.0, 1.0));

    let one = array![1f32];
    let vast = one.broadcast(1 << 62).unwrap();
    assert!(matches!(try_tensor!(x = vast), Err(Error::Overflow { .. })));
}

#[test]
fn arrays_are_operands_and_destinations_of_the_macro() {
    fn decay(a: &mut ArrayRef2<f32>, b: &ArrayRef2<f32>) {
        tensor!(a = a * 0.5 + b * b);
    }
    let (mut a, b) = (Array::from_elem((4, 6).f(), 2.0), counting());
    let mut expected = &a * 0.5 + &b * &b;
    decay(&mut a, &b);
    assert_eq!(a, expected);

    let (row, bias) = (b.index_axis(Axis(0), 1), Tensor::from([[1f32], [2.0]]));
    tensor!(a.slice_mut(s![..;-2, ..]) -= row + bias + b.slice(s![..2, ..;-1]));
    let change = &row + array![[1.0], [2.0]] + b.slice(s![..2, ..;-1]);
    expected.slice_mut(s![..;-2, ..]).scaled_add(-1.0, &change);
    assert_eq!(a, expected);

    let doubled = tensor!(b + b).eval();
    assert_eq!(ArrayD::from(doubled), (2.0 * &b).into_dyn());
    assert_eq!(
        try_tensor!(a = b.t()).unwrap_err().to_string(),
        "cannot assign shape [6, 4] to shape [4, 6]"
    );
}

#[test]
fn a_methods_receiver_that_is_an_array_keeps_its_meaning() {
    let (mut a, b) = (array![[1f32, 2.0], [3.0, 6.0]], array![[0f32, 1.0], [1.0, 0.0]]);
    tensor!(a = a.dot(&b) - a.mean().unwrap());
    assert_eq!(a, array![[-1.0, -2.0], [3.0, 0.0]]);
}

#[test]
fn a_shared_array_is_copied_before_it_is_written() {
    let whole = ArcArray::from(counting());
    let (mut part, mut other) =
        (whole.clone().slice_move(s![..;2, ..;-3]), whole.clone().slice_move(s![..;2, ..;-3]));
    tensor!(part += whole.slice(s![..2, ..2]));
    ViewMut::try_from(&mut other).unwrap().slice_axis_mut(1, 0).fill(0.0);
    assert_eq!(
        (part, other),
        (array![[5.0, 3.0], [35.0, 33.0]].into(), array![[0.0, 2.0], [0.0, 22.0]].into())
    );
    assert_eq!(whole, counting());
}
