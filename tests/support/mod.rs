//! Drives the `caesar` binary from outside: its process, its API and its database.
#![allow(dead_code, unused_imports, reason = "each test binary uses its own part")]

mod daemon;
mod house;
mod model;
mod plugin;

use std::time::{Duration, Instant};

pub(crate) use daemon::{Daemon, HOOK_TOKEN, Reply, request};
pub(crate) use house::House;
pub(crate) use model::{Model, Step};
pub(crate) use plugin::PROGRAM;

/// Polls until `probe` finds something.
pub(crate) async fn until<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    let mut pause = Duration::from_millis(1);
    loop {
        if let Some(found) = probe().await {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        tokio::time::sleep(pause).await;
        pause = pause.mul_f64(1.05).min(Duration::from_millis(50));
    }
}

/// A port below the range that the kernel hands out, so that no connection takes it meanwhile.
pub(crate) fn free_port() -> u16 {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidate = || 10_000 + ((std::process::id() * 211 + NEXT.fetch_add(1, Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(candidate)
        .find(|&port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}
