//! Reductions, scans and sorts, against plain loops.

#[path = "../support/isas.rs"]
mod isas;

mod accuracy;
mod broadcasts;
mod columns;
mod exact;
mod layouts;
mod lines;
mod naive;
mod refusals;
mod sharing;
mod sorts;
mod truths;
mod values;
