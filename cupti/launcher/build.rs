//! Builds the collector so that the launcher can embed it.
//!
//! Stable Cargo cannot depend on another package's cdylib, so this runs a second Cargo. It always
//! optimises: the collector runs inside other people's programs, whatever profile we are built in.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("Cargo sets {name}"));
    let out = PathBuf::from(variable("OUT_DIR"));
    let embedded = out.join("collector.so");
    println!("cargo::rerun-if-changed=build.rs");
    // CUDA exists for no other system that can load a library this way.
    if variable("CARGO_CFG_TARGET_OS") != "linux" || variable("CARGO_CFG_TARGET_ENV") != "gnu" {
        fs::write(embedded, []).expect("OUT_DIR is writable");
        return;
    }
    for package in ["collector", "recording", "sys"] {
        println!("cargo::rerun-if-changed=../{package}/src");
        println!("cargo::rerun-if-changed=../{package}/Cargo.toml");
    }
    println!("cargo::rerun-if-changed=../collector/build.rs");

    let target = variable("TARGET");
    let folder = out.join("collector");
    let status = Command::new(variable("CARGO"))
        .args(["build", "--release", "--locked", "--manifest-path", "../collector/Cargo.toml"])
        .args(["--target", &target])
        // Folders of its own, or it would wait for ever on the locks of the Cargo that runs us.
        .env("CARGO_TARGET_DIR", &folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        // Under `cargo clippy` this names clippy, which checks the collector as a package already.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        // An abort would take the traced program with it.
        .env("CARGO_PROFILE_RELEASE_PANIC", "unwind")
        .env("CARGO_PROFILE_RELEASE_LTO", "fat")
        .env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1")
        .env("CARGO_PROFILE_RELEASE_STRIP", "debuginfo")
        .status()
        .expect("Cargo can be run");
    assert!(status.success(), "the collector did not build");
    let library = folder.join(target).join("release/libkernscope_collector.so");
    fs::copy(library, embedded).expect("the collector was built");
}
