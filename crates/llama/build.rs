//! Has the linker put `src/kernel.rs` in the place of ggml's kernel, where the target has the instructions for it.

use std::env::var;

const LINK_ARG: &str = "-Wl,--wrap=ggml_gemm_q4_0_8x8_q8_0";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(own_kernel)");
    let features = var("CARGO_CFG_TARGET_FEATURE").unwrap_or_default();
    let has = |wanted| features.split(',').any(|feature| feature == wanted);
    if var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux")
        && ["avx512bw", "avx512vl", "avx512vnni"].into_iter().all(has)
    {
        println!("cargo::rustc-cfg=own_kernel");
        println!("cargo::rustc-link-arg={LINK_ARG}");
        // Link arguments do not reach a dependent's programs, so its build script is told this one.
        println!("cargo::metadata=link_arg={LINK_ARG}");
    }
}
