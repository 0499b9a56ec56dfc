use crate::panic_of;
use std::panic;
use std::sync::Mutex;
use tensor_core::prelude::*;
use tensor_core::{Error, s};

#[test]
fn a_refused_assignment_names_both_shapes_and_writes_nothing() {
    let mut a = Tensor::<f32>::ones([2, 3]);
    let (tall, wide) = (Tensor::<f32>::zeros([4, 3]), Tensor::<f32>::zeros([4]));
    let message = "cannot assign shape [4, 3] to shape [2, 3]";
    assert_eq!(a.try_assign(&tall * 2.0).unwrap_err().to_string(), message);
    assert_eq!(a.try_update(|a| a + &tall).unwrap_err().to_string(), message);
    assert_eq!(panic_of(|| a += &tall), message);
    assert_eq!(
        panic_of(|| a.assign(&tall + &wide)),
        "cannot broadcast shapes [4, 3] and [4] together"
    );
    assert!(matches!((&tall + &wide).try_eval_unfused(), Err(Error::Broadcast { .. })));
    assert_eq!(a.to_vec(), [1.0; 6]);
}

#[test]
fn a_destination_is_never_broadcast() {
    let mut a = Tensor::from([1, 2]);
    assert!(matches!(a.try_assign(&Tensor::from([[1, 2], [3, 4]])), Err(Error::Assign { .. })));
    assert!(matches!(a.try_assign(&Tensor::from([[1, 2]])), Err(Error::Assign { .. })));
    assert!(Tensor::<i32>::zeros([0]).try_assign(&a).is_err());
    assert_eq!(a.to_vec(), [1, 2]);
}

#[test]
fn panics_point_at_the_callers_line() {
    static LOCATIONS: Mutex<Vec<(String, u32)>> = Mutex::new(Vec::new());
    let (this_thread, others) = (std::thread::current().id(), panic::take_hook());
    panic::set_hook(Box::new(move |info| match info.location() {
        Some(at) if std::thread::current().id() == this_thread => {
            LOCATIONS.lock().unwrap().push((at.file().into(), at.line()));
        }
        _ => others(info),
    }));
    let (mut a, b) = (Tensor::<f32>::zeros([2]), Tensor::<f32>::zeros([3]));
    let first = line!() + 1;
    panic_of(|| a.assign(&b));
    panic_of(|| a.update(|a| a + &b));
    panic_of(|| a *= &b);
    panic_of(|| (&a + &b).eval());
    panic_of(|| a.slice(s![..3]));
    panic_of(|| a[[2]]);
    panic_of(|| a.item());
    panic_of(|| Tensor::<f32>::zeros([1; 9]));
    let expected: Vec<_> = (first..first + 8).map(|line| (file!().to_owned(), line)).collect();
    let found = LOCATIONS.lock().unwrap().clone();
    assert_eq!(found, expected);
}

#[test]
fn bad_views_are_errors_with_the_values() {
    let x = Tensor::<f32>::zeros([2, 3]);
    let cases = [
        (x.try_slice(s![.., 1..4]), "range 1..4 is out of bounds for axis 1 of shape [2, 3]"),
        (x.try_slice(s![-3..]), "range -3.. is out of bounds for axis 0 of shape [2, 3]"),
        (x.try_slice(s![2]), "index 2 is out of range for axis 0 of shape [2, 3]"),
        (x.try_slice(s![..;0]), "the step for axis 0 is 0"),
        (x.try_slice(s![0, 0, 0]), "the slice has more axes than shape [2, 3]"),
        (x.try_flip(-3), "axis -3 is out of range for shape [2, 3]"),
        (x.try_permute([1, -1]), "[1, -1] does not name each axis of shape [2, 3] once"),
        (x.try_permute([0]), "[0] does not name each axis of shape [2, 3] once"),
        (x.try_broadcast_to([3, 3]), "cannot broadcast shape [2, 3] to shape [3, 3]"),
        (x.try_squeeze(0), "cannot squeeze axis 0 of shape [2, 3]: its length is not 1"),
        (x.reshape([5]), "cannot reshape [2, 3] to [5]: the element counts differ"),
        (View::from_slice([2, 2], &[0.0; 3]), "shape [2, 2] holds 4 elements, but 3 were given"),
    ];
    for (result, message) in cases {
        assert_eq!(result.unwrap_err().to_string(), message);
    }
    assert!(x.try_slice(s![u64::MAX]).is_err() && x.try_slice(s![..=u128::MAX]).is_err());
    assert_eq!(panic_of(|| x[[0, 3]]), "index 3 is out of range for axis 1 of shape [2, 3]");
    assert_eq!(panic_of(|| x[[0]]), "index [0] does not have the rank of shape [2, 3]");
    assert_eq!(panic_of(|| x[[0; 3]]), "index [0, 0, 0] does not have the rank of shape [2, 3]");
    assert!(Tensor::<f32>::zeros([1; 8]).get([0; 9]).is_err());
}

#[test]
fn sizes_that_cannot_be_had_are_errors() {
    assert!(matches!(Tensor::<f32>::try_zeros([1; 9]), Err(Error::Rank { rank: 9, .. })));
    for shape in [&[usize::MAX, 2][..], &[1 << 61], &[0, 1 << 40, 1 << 40]] {
        assert!(
            matches!(Tensor::<f32>::try_zeros(shape), Err(Error::Overflow { .. })),
            "{shape:?}"
        );
    }
    assert!(matches!(Tensor::<f32>::try_ones([1 << 58]), Err(Error::OutOfMemory { .. })));
    assert!(matches!(
        Tensor::<u8>::try_zeros([isize::MAX as usize]),
        Err(Error::OutOfMemory { .. })
    ));

    let one = Tensor::scalar(1.0f32);
    let (column, row) = (one.broadcast_to([1 << 40, 1]), one.broadcast_to([1 << 40]));
    assert!(matches!((column + row).try_eval(), Err(Error::Overflow { .. })));
    assert!(matches!(one.broadcast_to([1 << 58]).try_to_vec(), Err(Error::OutOfMemory { .. })));
    assert!(matches!(one.broadcast_to([1 << 58]).try_zeros_like(), Err(Error::OutOfMemory { .. })));
    assert!(matches!(one.try_broadcast_to([1 << 40, 1 << 40]), Err(Error::Overflow { .. })));
}

#[test]
fn the_argument_of_one_update_is_refused_in_another() {
    let (mut a, mut b) = (Tensor::from([1.0f32]), Tensor::from([2.0f32]));
    let mut escaped = None;
    a.update(|a| *escaped.insert(a));
    assert!(matches!(b.try_update(|b| b + escaped.unwrap()), Err(Error::EscapedArgument { .. })));
    assert_eq!(b.item(), 2.0);
}

#[test]
fn a_panic_in_map_leaves_old_or_new_values() {
    let x = Tensor::<i32>::iota(50_000);
    let faulty = x.map(|x| if x == 40_001 { panic!("no {x}") } else { x });
    for threads in [1, 3] {
        let mut a = Tensor::full([50_000], -1);
        assert_eq!(
            panic_of(|| tensor_core::with_threads(threads, || a.assign(faulty))),
            "no 40001"
        );
        assert!(a.iter().zip(0..).all(|(&value, new)| value == -1 || value == new));
        assert_eq!(panic_of(|| tensor_core::with_threads(threads, || faulty.eval())), "no 40001");
        a.assign(&x);
        assert_eq!(a, x);
    }
}
