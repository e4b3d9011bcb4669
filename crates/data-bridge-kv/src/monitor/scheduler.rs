//! What the operating system says about the use of the cores. `None` where it does not say.

use std::collections::HashMap;
use std::fs;
use std::time::Instant;

/// `/proc` counts time in hundredths of a second.
const TICK_NS: u64 = 10_000_000;

/// The counters at one moment.
#[derive(Debug)]
pub(super) struct Reading {
    at: Instant,
    cpu_ns: Option<u64>,
    /// For each thread, its time on a core and its time ready to run with no core free.
    threads: Option<HashMap<String, (u64, u64)>>,
    others_ns: Option<i64>,
}

/// What happened between two readings.
#[derive(Clone, Copy, Debug)]
pub(super) struct CoreUse {
    /// The mean number of cores on which this process ran.
    pub busy_cores: Option<f64>,
    /// The same for the code of other processes, on the cores that this one may use.
    /// Time in the kernel is left out, as much of that is the writing of this store's files.
    pub others_cores: Option<f64>,
    /// Of the time that this one's threads were ready to run, the share for which they had no core.
    pub queued_share: Option<f64>,
}

pub(super) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

impl Reading {
    pub fn now() -> Reading {
        Reading { at: Instant::now(), cpu_ns: cpu_ns(), others_ns: others_ns(), threads: threads() }
    }

    pub fn since(&self, earlier: &Reading) -> CoreUse {
        let queued_share =
            self.threads.as_ref().zip(earlier.threads.as_ref()).map(|(now, then)| {
                let (mut ran_ns, mut queued_ns) = (0, 0);
                for (thread, (ran, queued)) in now {
                    let before = then.get(thread).copied().unwrap_or_default();
                    ran_ns += ran.saturating_sub(before.0);
                    queued_ns += queued.saturating_sub(before.1);
                }
                queued_ns as f64 / (ran_ns + queued_ns).max(1) as f64
            });
        // On crowded cores a reading takes long, so two can be much further apart than their window.
        let elapsed_ns = (self.at - earlier.at).as_nanos().max(1) as f64;
        let (own, others) =
            (self.cpu_ns.zip(earlier.cpu_ns), self.others_ns.zip(earlier.others_ns));
        CoreUse {
            busy_cores: own.map(|(now, then)| now.saturating_sub(then) as f64 / elapsed_ns),
            queued_share,
            others_cores: others.map(|(now, then)| (now - then).max(0) as f64 / elapsed_ns),
        }
    }
}

fn cpu_ns() -> Option<u64> {
    #[cfg(unix)]
    {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
        std::time::Duration::try_from(time).ok().map(|time| time.as_nanos() as u64)
    }
    #[cfg(not(unix))]
    None
}

fn numbers(line: &str) -> impl Iterator<Item = Option<u64>> {
    line.split_whitespace().map(|word| word.parse().ok())
}

fn threads() -> Option<HashMap<String, (u64, u64)>> {
    let read = |thread: fs::DirEntry| {
        let line = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        let mut times = numbers(&line);
        Some((thread.file_name().into_string().ok()?, (times.next()??, times.next()??)))
    };
    let found =
        HashMap::from_iter(fs::read_dir("/proc/self/task").ok()?.flatten().filter_map(read));
    Some(found).filter(|found| !found.is_empty())
}

/// All user time on this process's cores, less its own.
fn others_ns() -> Option<i64> {
    let user_ticks = |line: &str| {
        let (core, ticks) = line.strip_prefix("cpu")?.split_once(' ')?;
        may_use(core.parse().ok()?).then(|| numbers(ticks).take(2).sum::<Option<u64>>())?
    };
    let all: u64 = fs::read_to_string("/proc/stat").ok()?.lines().filter_map(user_ticks).sum();
    // The process's name may hold anything, and its user time is the twelfth field after that.
    let own =
        numbers(fs::read_to_string("/proc/self/stat").ok()?.rsplit_once(')')?.1).nth(11)??;
    Some((all as i64 - own as i64) * TICK_NS as i64)
}

fn may_use(_core: usize) -> bool {
    #[cfg(target_os = "linux")]
    return _core < rustix::thread::CpuSet::MAX_CPU
        && rustix::thread::sched_getaffinity(None).is_ok_and(|cores| cores.is_set(_core));
    #[cfg(not(target_os = "linux"))]
    true
}
