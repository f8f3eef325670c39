//! How many threads to run by default.

/// With only two or three performance cores, their second hardware threads or some efficiency cores still help.
const FEWEST_THREADS: usize = 4;

/// `wanted`, or else one thread for each performance core, within the process's affinity and its container's quota.
pub fn thread_count(wanted: Option<usize>) -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    let default = || performance_cores().map_or(allowed, |cores| cores.max(FEWEST_THREADS).min(allowed));
    wanted.unwrap_or_else(default).max(1)
}

#[cfg(target_os = "linux")]
fn performance_cores() -> Option<usize> {
    linux::performance_cores("/sys/devices".as_ref(), &linux::allowed_cpus())
}

#[cfg(target_os = "macos")]
fn performance_cores() -> Option<usize> {
    let (mut cores, mut size) = (0u32, size_of::<u32>());
    let name = c"hw.perflevel0.physicalcpu".as_ptr();
    // SAFETY: `size` is that of `cores`.
    let status = unsafe { libc::sysctlbyname(name, (&raw mut cores).cast(), &raw mut size, std::ptr::null_mut(), 0) };
    (status == 0).then_some(cores as usize)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn performance_cores() -> Option<usize> {
    None
}

#[cfg(target_os = "linux")]
pub mod linux {
    use std::collections::HashSet;
    use std::path::Path;

    /// The numbers of the hardware threads that this process may run on.
    pub fn allowed_cpus() -> Vec<usize> {
        // SAFETY: the set is plain bits, and its size is given. It stays empty if the call fails.
        unsafe {
            let mut set = std::mem::zeroed();
            libc::sched_getaffinity(0, size_of::<libc::cpu_set_t>(), &raw mut set);
            (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
        }
    }

    /// Counts the physical cores behind `cpus`, but for Intel's efficiency cores and ARM's little ones.
    pub fn performance_cores(devices: &Path, cpus: &[usize]) -> Option<usize> {
        let read = |path: String| std::fs::read_to_string(devices.join(path)).ok();
        let capacity = |cpu: &usize| read(format!("system/cpu/cpu{cpu}/cpu_capacity"))?.trim().parse::<u32>().ok();
        let efficient = read("cpu_atom/cpus".into()).unwrap_or_default();
        let largest = cpus.iter().map(capacity).max()?.unwrap_or(0);
        let is_fast = |cpu: &&usize| !lists(&efficient, **cpu) && 3 * capacity(cpu).unwrap_or(largest) >= 2 * largest;
        let core_of = |cpu| read(format!("system/cpu/cpu{cpu}/topology/thread_siblings_list"));
        let cores: HashSet<String> = cpus.iter().filter(is_fast).map(core_of).collect::<Option<_>>()?;
        Some(cores.len()).filter(|&count| count > 0)
    }

    /// Whether a list such as `0-3,8` holds `cpu`.
    fn lists(ranges: &str, cpu: usize) -> bool {
        ranges.trim().split(',').any(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            matches!((first.parse(), last.parse()), (Ok(first), Ok(last)) if (first..=last).contains(&cpu))
        })
    }

    #[test]
    fn only_physical_performance_cores_count() {
        let devices = tempfile::tempdir().unwrap();
        let write = |path: String, text: String| {
            let path = devices.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text + "\n").unwrap();
        };
        let all: Vec<usize> = (0..20).collect();
        assert_eq!(performance_cores(devices.path(), &all), None);
        for cpu in 0..20 {
            let siblings = if cpu < 12 { format!("{}-{}", cpu / 2 * 2, cpu / 2 * 2 + 1) } else { cpu.to_string() };
            write(format!("system/cpu/cpu{cpu}/topology/thread_siblings_list"), siblings);
        }
        assert_eq!(performance_cores(devices.path(), &all), Some(14));
        write("cpu_atom/cpus".into(), "12-18,19".into());
        assert_eq!(performance_cores(devices.path(), &all), Some(6));
        assert_eq!(performance_cores(devices.path(), &all[..3]), Some(2));
        for cpu in 0..12 {
            write(format!("system/cpu/cpu{cpu}/cpu_capacity"), if cpu < 8 { "400" } else { "1024" }.into());
        }
        assert_eq!(performance_cores(devices.path(), &all), Some(2));
    }
}
