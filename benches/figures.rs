//! Readings of a process, and how they are printed.

use std::time::Duration;

use crate::support::Daemon;

pub(crate) fn report(name: &str, value: f64, unit: &str) {
    println!("{name:<62} {value:>10.2} {unit}");
}

pub(crate) fn milliseconds(mut times: Vec<Duration>, percentile: usize) -> f64 {
    times.sort();
    times[(times.len() - 1) * percentile / 100].as_secs_f64() * 1e3
}

/// `VmRSS` is now, and `VmHWM` is the peak.
pub(crate) fn mebibytes(daemon: &Daemon, key: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", daemon.pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with(key)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
}

/// Summed over the threads that are alive.
pub(crate) fn cpu(daemon: &Daemon) -> Duration {
    let threads = std::fs::read_dir(format!("/proc/{}/task", daemon.pid())).unwrap();
    let stats =
        threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok());
    stats.map(|stat| Duration::from_nanos(stat.split(' ').next().unwrap().parse().unwrap())).sum()
}

/// To any file, whether or not it has reached the disk yet.
pub(crate) fn bytes_written(daemon: &Daemon) -> u64 {
    let io = std::fs::read_to_string(format!("/proc/{}/io", daemon.pid())).unwrap();
    io.lines().find_map(|line| line.strip_prefix("write_bytes: ")).unwrap().parse().unwrap()
}
