# The build script of llama-cpp-sys-2 asks for bare armv8-a on ARM Linux. This variable hides that setting.
set(GGML_CPU_ARM_ARCH "armv8.2-a+dotprod+fp16")
