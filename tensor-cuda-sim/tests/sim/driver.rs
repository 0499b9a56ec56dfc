//! Contexts, memory, streams and counters.

use crate::harness::*;
use tensor_cuda_sim::driver::*;

#[test]
fn a_context_is_current_on_one_thread_only() {
    use_device(0);
    let elsewhere = std::thread::spawn(|| {
        assert_fails(call!(cuMemAlloc_v2(4) -> _), 201, "no context");
        assert_fails(load(".entry k() {}"), 201, "no context");
        assert_fails(call!(cuStreamSynchronize(0)), 201, "no context");
    });
    elsewhere.join().unwrap();
    call!(cuStreamSynchronize(0)).unwrap();
}

#[test]
fn there_are_two_small_devices() {
    use_device(1);
    assert_eq!(call!(cuDeviceGetCount() -> _), Ok(2));
    assert_eq!(call!(cuDeviceGetAttribute(16, 1) -> _), Ok(2));
    assert_fails(call!(cuDeviceGet(2) -> _), 101, "");
    let most = allocate(400 << 20);
    assert_fails(call!(cuMemAlloc_v2(1 << 30) -> _), 2, "");
    call!(cuMemFree_v2(most)).unwrap();
    call!(cuMemAlloc_v2(1 << 30) -> _).unwrap();
}

#[test]
fn copies_and_fills_are_checked_to_the_byte() {
    use_device(0);
    let (from, to) = (upload(&[1, 2]), allocate(4));
    let stream = call!(cuStreamCreateWithPriority(0, 0) -> _).unwrap();
    call!(cuMemcpyDtoDAsync_v2(to + 4, from, 8, stream)).unwrap();
    call!(cuMemsetD8Async(to + 13, 7, 2, stream)).unwrap();
    assert_fails(call!(cuMemsetD8Async(to, 0, 17, stream)), 1, "out of bounds");
    assert_fails(call!(cuMemcpyDtoDAsync_v2(to, from, 9, stream)), 1, "out of bounds");
    call!(cuStreamDestroy_v2(stream)).unwrap();
    assert_fails(call!(cuMemsetD8Async(to, 0, 1, stream)), 400, "not a live handle");
    assert_eq!(download(to, 4), [POISON, 1, 2, 0xCD07_07CD]);
}

#[test]
fn each_thread_counts_only_its_own_work() {
    let work = || {
        run("", 1, 3).unwrap();
        assert_eq!(tensor_cuda_sim_launches(), 1);
        assert_eq!(tensor_cuda_sim_module_loads(), 1);
        assert_eq!(tensor_cuda_sim_allocations(), 1);
        assert_eq!(tensor_cuda_sim_bytes_to_host(), 12);
        assert_eq!(tensor_cuda_sim_bytes_to_device(), 0);
    };
    std::thread::scope(|scope| (0..4).for_each(|_| _ = scope.spawn(work)));
}

#[test]
fn array_parameters_and_module_tables_are_readable() {
    use_device(0);
    let text = ".const .align 4 .b8 table[8] = {1, 0, 0, 0, 2, 1};
        .entry k(.param .align 8 .b8 pair[8], .param .u64 out) {
            .reg .u32 a, b; .reg .u64 p;
            ld.param.u32 a, [pair+4]; ld.const.u32 b, [table+4]; ld.param.u64 p, [out];
            cvta.to.global.u64 p, p; st.global.v2.u32 [p], {a, b};
        }";
    let out = allocate(2);
    launch(load(text).unwrap(), [1; 3], [1; 3], &[9 << 32, out]).unwrap();
    assert_eq!(download(out, 2), [9, 0x102]);
}
