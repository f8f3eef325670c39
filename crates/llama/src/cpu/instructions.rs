//! What this CPU has, against what this build uses.

use llama_cpp_sys_2 as sys;

/// The vector instructions that matter to speed.
#[derive(Debug)]
pub struct Kernels {
    /// Those that llama.cpp was compiled for.
    pub compiled: Vec<&'static str>,
    /// Those that this CPU has.
    pub present: Vec<&'static str>,
}

impl Kernels {
    pub fn detect() -> Self {
        #[cfg(target_arch = "x86_64")]
        let features: &[(_, unsafe extern "C" fn() -> _, _)] = &[
            ("AVX2", sys::ggml_cpu_has_avx2, is_x86_feature_detected!("avx2")),
            ("AVX-512", sys::ggml_cpu_has_avx512, is_x86_feature_detected!("avx512bw")),
            ("AVX-512 VNNI", sys::ggml_cpu_has_avx512_vnni, is_x86_feature_detected!("avx512vnni")),
            ("AVX-512 BF16", sys::ggml_cpu_has_avx512_bf16, is_x86_feature_detected!("avx512bf16")),
        ];
        #[cfg(target_arch = "aarch64")]
        let features: &[(_, unsafe extern "C" fn() -> _, _)] = &[
            ("dot product", sys::ggml_cpu_has_dotprod, std::arch::is_aarch64_feature_detected!("dotprod")),
            ("I8MM", sys::ggml_cpu_has_matmul_int8, std::arch::is_aarch64_feature_detected!("i8mm")),
        ];
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        let features: &[(&str, unsafe extern "C" fn() -> i32, bool)] = &[];
        // SAFETY: each returns a constant.
        let compiled = features.iter().filter(|(_, is_compiled, _)| unsafe { is_compiled() } != 0);
        let present = features.iter().filter(|(.., is_present)| *is_present);
        Self {
            compiled: compiled.map(|(name, ..)| *name).collect(),
            present: present.map(|(name, ..)| *name).collect(),
        }
    }

    /// Instructions that the build uses and the CPU lacks. Running a model would crash.
    pub fn lacking(&self) -> Vec<&'static str> {
        self.compiled.iter().copied().filter(|name| !self.present.contains(name)).collect()
    }

    /// The instructions of our own kernels, which are chosen at run time and do most of the work.
    pub fn own_instructions() -> Result<Option<&'static str>, String> {
        super::own_instructions()
    }

    /// Those of our own kernels that have run in this process.
    pub fn that_ran() -> Vec<&'static str> {
        #[cfg(own_kernels)]
        return crate::kernel::KernelName::ALL.iter().filter(|name| name.runs() > 0).map(|name| name.label()).collect();
        #[cfg(not(own_kernels))]
        Vec::new()
    }

    /// Whether a build for this very CPU would be markedly faster.
    pub fn are_slow(&self) -> bool {
        !matches!(super::own_instructions(), Ok(Some(_)))
            && self.present.iter().any(|name| !self.compiled.contains(name))
    }
}
