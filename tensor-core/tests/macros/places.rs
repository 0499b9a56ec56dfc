//! Everything that can be an operand or a destination.

use std::cell::RefCell;
use std::rc::Rc;
use tensor_core::prelude::*;
use tensor_core::s;

struct Layer {
    w: Tensor<f32>,
    g: Tensor<f32>,
    lr: f32,
}

impl Layer {
    fn new() -> Self {
        Self { w: Tensor::from([1.0, 2.0]), g: Tensor::from([4.0, 8.0]), lr: 0.5 }
    }

    fn step(&mut self) {
        tensor!(self.w -= self.lr * self.g);
    }
}

#[test]
fn fields_are_borrowed_apart() {
    let mut layer = Layer::new();
    layer.step();
    assert_eq!(layer.w.to_vec(), [-1.0, -2.0]);
}

#[test]
fn an_element_of_a_vec_is_borrowed_once() {
    let mut nets = vec![(vec![Layer::new(), Layer::new()], 3.0)];
    let (layers, i) = (&mut nets[0].0, 1);
    tensor! {
        layers[i].w -= layers[i].g.flip(0).eval() * layers[i].lr + layers.len() as f32;
        layers[i].g = layers[i].w;
    }
    assert_eq!((layers[0].w.to_vec(), layers[1].g.to_vec()), (vec![1.0, 2.0], vec![-5.0, -2.0]));
    tensor!(nets[0].0[0].w = nets[0].0[0].g * nets[0].1);
    assert_eq!(nets[0].0[0].w.to_vec(), [12.0, 24.0]);
    nets.clear();
}

#[test]
fn references_and_smart_pointers_are_seen_through() {
    fn add(a: &mut Tensor<f32>, b: &&Tensor<f32>, c: &mut ViewMut<f32>, p: &f32) {
        tensor!(*a = a + &**b + c * p + *p);
    }
    let (mut a, b, mut c) =
        (Tensor::from([1.0f32]), Tensor::from([2.0f32]), Tensor::from([3.0f32]));
    add(&mut a, &&b, &mut c.view_mut(), &10.0);
    let (cell, shared) = (RefCell::new(a), Rc::new(b));
    tensor!(cell.borrow_mut() *= shared);
    assert_eq!(cell.borrow().item(), 86.0);
}

#[test]
fn vecs_slices_and_arrays_are_tensors() {
    fn axpy(y: &mut [f64], x: &[f64], a: f64) {
        tensor!(y += a * x);
    }
    let (mut v, array) = (Vec::from([1.0, 2.0, 3.0]), [1.0, 1.0, 2.0]);
    axpy(&mut v, &array, 2.0);
    tensor!(v[1..] = v[1..] * array[1..] + [0.5, 0.25]);
    assert_eq!(v, [3.0, 4.5, 14.25]);
}

#[test]
fn any_mutable_view_is_a_destination() {
    let (mut a, b) = (Tensor::<f32>::zeros([2, 2]), Tensor::from([1.0f32, 2.0]));
    tensor!(a.slice_mut(s![1.., ..]) = b + 1.0);
    tensor!(a.t_mut() += b);
    tensor!(a.slice_mut(s![.., 0]) = a.slice_mut(s![.., 0]).square());
    assert_eq!(a.to_vec(), [1.0, 1.0, 16.0, 5.0]);
}

#[test]
fn a_generic_expression_is_an_operand() {
    fn squared(x: impl Expression<Elem = f32, Device = Cpu>) -> Vec<f32> {
        tensor!(x * x).eval().to_vec()
    }
    assert_eq!(squared(&Tensor::from([3.0f32]) + 1.0), [16.0]);
}

#[test]
fn a_hoisted_block_keeps_its_label() {
    let (mut a, scale) = ([3.0f32], Some(2.0));
    tensor!(
        a *= 'found: {
            match scale {
                Some(scale) => break 'found scale,
                None => 1.0,
            }
        }
    );
    assert_eq!(a, [6.0]);
}
