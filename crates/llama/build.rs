//! Compiles the C++ that hooks into ggml's CPU backend, against the very headers that ggml was built from.

use std::env::var;
use std::error::Error;
use std::path::{Path, PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(own_kernels)");
    if var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Ok(());
    }
    let mut files = vec!["src/cpu/tuning.cpp"];
    if var("CARGO_CFG_TARGET_ARCH")? == "x86_64" {
        println!("cargo::rustc-cfg=own_kernels");
        files.push("src/kernel/ggml.cpp");
    }
    for file in &files {
        println!("cargo::rerun-if-changed={file}");
    }
    let ggml = llama_sources()?.join("ggml");
    let headers = [ggml.join("include"), ggml.join("src")];
    cc::Build::new().cpp(true).std("c++17").warnings(false).includes(headers).files(files).try_compile("hooks")?;
    Ok(())
}

/// The private headers are not installed, but the build of llama-cpp-sys-2 records where its sources are.
fn llama_sources() -> Result<PathBuf, Box<dyn Error>> {
    let cache = std::fs::read_to_string(Path::new(&var("DEP_LLAMA_ROOT")?).join("build/CMakeCache.txt"))?;
    let folder = cache.lines().find_map(|line| line.strip_prefix("CMAKE_HOME_DIRECTORY:INTERNAL="));
    Ok(folder.ok_or("llama.cpp's build does not name its sources")?.into())
}
