//! Time and peak memory to load 1 GB from the page cache. `files.py` has the same rows for NumPy
//! and the safetensors package. It needs 1 GB free in the temporary folder.
//!
//! The first columns load into fresh memory. "Again" is after a tensor of that size was dropped.

mod support;

use std::fs;
use std::path::Path;
use std::time::Instant;
use tensor_core::prelude::*;
use tensor_core::{Result, io, with_threads};

const SHAPE: [usize; 2] = [16_000, 15_625];
const BYTES: f64 = 1e9;

/// The most memory that the process has held since the last call, where Linux tells.
fn peak_bytes() -> Option<f64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    fs::write("/proc/self/clear_refs", "5").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    Some(line.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0)
}

fn row(
    name: &str,
    write: impl Fn(&Path) -> Result<()>,
    load: impl Fn(&Path) -> Result<Tensor<f32>>,
) {
    if !support::is_selected(name) {
        return;
    }
    let path = std::env::temp_dir().join(format!("tensor-bench-{}", std::process::id()));
    write(&path).unwrap();
    peak_bytes();
    let least_seconds = |is_fresh: bool| {
        let once = |_| {
            if is_fresh {
                Cpu.release_spare_memory();
            }
            let (start, _tensor) = (Instant::now(), load(&path).unwrap());
            start.elapsed().as_secs_f64()
        };
        (0..5).map(once).fold(f64::INFINITY, f64::min)
    };
    print!("{name:<14}");
    for (is_fresh, count) in [(true, 1), (true, 0), (false, 1), (false, 0)] {
        print!("{:>13.3}", with_threads(count, || least_seconds(is_fresh)));
    }
    println!("{:>13.3}", peak_bytes().unwrap_or(f64::NAN) / BYTES);
    fs::remove_file(path).unwrap();
}

fn main() {
    let row_of_values = Tensor::<f32>::iota(SHAPE[1]);
    let values = row_of_values.broadcast_to(SHAPE);
    let mut bundle = io::Bundle::new();
    bundle.add("x", values);
    let columns = ["1 thread", "all threads", "again, 1", "again, all", "peak / size"];
    println!("{:<14}{}", "seconds", columns.map(|name| format!("{name:>13}")).concat());
    row("npy", |path| io::write_npy(path, values), |path| io::read_npy(path));
    row("npz", |path| bundle.write_npz(path), |path| io::Npz::open(path)?.get("x"));
    row(
        "safetensors",
        |path| bundle.write_safetensors(path),
        |path| io::Safetensors::open(path)?.get("x"),
    );
}
