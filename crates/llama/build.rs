//! Has the linker send some of ggml's calls to `src/kernel`, which picks its instructions at run time.

use std::env::var;

const LINK_ARG: &str =
    "-Wl,--wrap=ggml_gemm_q4_0_8x8_q8_0,--wrap=ggml_cpu_extra_compute_forward,--wrap=ggml_aligned_malloc";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(own_kernels)");
    let is = |variable, value| var(variable).is_ok_and(|found| found == value);
    if is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ARCH", "x86_64") {
        println!("cargo::rustc-cfg=own_kernels");
        println!("cargo::rustc-link-arg={LINK_ARG}");
        // Link arguments do not reach a dependent's programs, so its build script is told this one.
        println!("cargo::metadata=link_arg={LINK_ARG}");
    }
}
