//! Leaves out the cores that other programs are using.
//!
//! A pass's threads meet hundreds of times. One that shares its core keeps the others waiting at each meeting, so
//! running fewer threads is several times faster than sharing.

use std::time::{Duration, Instant};

use super::cores::linux::allowed_cpus;

/// The kernel counts time in hundredths of a second, so a shorter sample would be mostly rounding.
const SAMPLE: Duration = Duration::from_millis(250);
const TICKS_A_SECOND: f64 = 100.0;

/// A program that wants a whole core gets about half of one beside us. This share of a core counts as all of it.
const CLAIM: f64 = 0.35;

/// A longer gap between passes means that the engine was idle.
const PAUSE: Duration = Duration::from_millis(50);

pub struct Crowding {
    most_threads: usize,
    threads: usize,
    cpus: Vec<usize>,
    last_pass: Instant,
    sampled: Instant,
    seconds_of_others: f64,
}

impl Crowding {
    pub fn new(most_threads: usize) -> Self {
        let (cpus, now) = (allowed_cpus(), Instant::now());
        let seconds_of_others = seconds_of_others(&cpus);
        Self { most_threads, threads: most_threads, cpus, last_pass: now, sampled: now, seconds_of_others }
    }

    /// Sets how many threads the calling thread's next pass uses.
    pub fn begin_pass(&mut self) {
        let (elapsed, was_idle) = (self.sampled.elapsed(), self.last_pass.elapsed() > PAUSE);
        if elapsed < SAMPLE && !was_idle {
            return;
        }
        let seconds = seconds_of_others(&self.cpus);
        let busy_cores = (seconds - self.seconds_of_others) / elapsed.as_secs_f64();
        (self.sampled, self.seconds_of_others) = (Instant::now(), seconds);
        if elapsed >= SAMPLE {
            let free = threads(self.most_threads, self.cpus.len(), busy_cores);
            // What ran while the engine was idle was most likely its client, which is now waiting.
            self.threads = if was_idle { free.max(self.threads) } else { free };
            super::groundfloor_limit_threads(self.threads as i32);
        }
    }

    pub fn end_pass(&mut self) {
        self.last_pass = Instant::now();
    }
}

fn threads(most: usize, cores: usize, busy_cores: f64) -> usize {
    match (busy_cores + 1.0 - CLAIM) as usize {
        0 => most,
        taken => cores.saturating_sub(taken).clamp(1, most),
    }
}

/// The time that other processes have spent on these CPUs, give or take a constant.
fn seconds_of_others(cpus: &[usize]) -> f64 {
    // Where the file cannot be read, the machine counts as idle.
    let stat = std::fs::read_to_string("/proc/stat").unwrap_or_default();
    let everyone = busy_ticks(&stat, cpus) as f64 / TICKS_A_SECOND;
    let mut own = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it writes only `own`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &raw mut own) };
    everyone - own.tv_sec as f64 - own.tv_nsec as f64 / 1e9
}

/// Sums the first three columns of these CPUs' lines: user, nice and system time.
fn busy_ticks(stat: &str, cpus: &[usize]) -> u64 {
    let of_line = |line: &str| {
        let (cpu, columns) = line.strip_prefix("cpu")?.split_once(' ')?;
        let ticks = columns.split(' ').take(3).filter_map(|column| column.parse::<u64>().ok());
        cpus.contains(&cpu.parse().ok()?).then(|| ticks.sum::<u64>())
    };
    stat.lines().filter_map(of_line).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_the_time_of_allowed_cpus() {
        let stat =
            "cpu  111 222 333 9000\ncpu0 1 2 3 3000\ncpu1 10 20 30 3000\ncpu2 100 200 300 3000\nprocs_running 5\n";
        assert_eq!(busy_ticks(stat, &[0, 2]), 606);
    }

    #[test]
    fn gives_up_a_thread_only_when_no_core_is_left_for_it() {
        assert_eq!([-0.1, 0.2, 0.5, 1.0, 2.0].map(|busy| threads(2, 2, busy)), [2, 2, 1, 1, 1]);
        assert_eq!([3.0, 8.2, 11.0].map(|busy| threads(8, 16, busy)), [8, 8, 5]);
    }
}
