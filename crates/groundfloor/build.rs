fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "macos") {
        // FoundationModels needs Swift's concurrency library, and a dependency's link arguments do not reach us.
        println!("cargo::rustc-link-arg=-Wl,-rpath,/usr/lib/swift");
    }
}
