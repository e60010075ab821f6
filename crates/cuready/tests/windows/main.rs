//! The build for Windows, run under Wine. The driver and Device Manager are test doubles.

mod commands;
#[path = "../common/mod.rs"]
#[allow(dead_code)]
mod common;
mod machines;
mod wheels;
mod wine;
