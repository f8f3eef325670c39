fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Switches on the engine's own matrix kernel. A program linked without this runs ggml's.
    if let Ok(argument) = std::env::var("DEP_GROUNDFLOOR_LLAMA_LINK_ARG") {
        println!("cargo::rustc-link-arg={argument}");
    }
}
