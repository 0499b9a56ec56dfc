//! Tensors, views and operator expressions on the CPU, as a user meets them.

#[path = "../support/allocator.rs"]
mod allocator;
#[path = "../support/isas.rs"]
mod isas;

mod allocation;
mod bad_input;
mod broad;
mod division;
mod edge_cases;
mod expressions;
mod hoisting;
mod layouts;
mod placement;
mod printing;
mod ragged_rows;
mod stages;
mod stepped;
mod tensors;
mod threads;
mod transposes;

/// The message of the panic that `work` must cause.
fn panic_of<R>(work: impl FnOnce() -> R) -> String {
    let payload =
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).err().expect("a panic");
    payload
        .downcast::<String>()
        .map_or_else(|other| other.downcast_ref::<&str>().unwrap().to_string(), |text| *text)
}

fn bits(values: impl IntoIterator<Item = f32>) -> Vec<u32> {
    values.into_iter().map(f32::to_bits).collect()
}
