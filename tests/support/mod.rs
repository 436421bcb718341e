//! Drives the `caesar` binary from outside: its process, its API and its database.
#![allow(dead_code, unused_imports, reason = "each test binary uses its own part")]

mod daemon;
mod dashboard;
mod house;
mod model;
mod plugin;
mod telegram;

use std::time::{Duration, Instant};

pub(crate) use daemon::{Daemon, HOOK_TOKEN, Reply, request};
pub(crate) use dashboard::{DASHBOARD_TOKEN, PAGES, Visitor, form};
pub(crate) use house::House;
pub(crate) use model::{Model, Step};
pub(crate) use plugin::PROGRAM;
pub(crate) use telegram::{BOT_TOKEN, KID_ID, OWNER_ID, SendFault, Telegram};

/// A PNG file of one pixel, in base64.
pub(crate) const PIXEL: &str =
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

/// Its notifications go to [`Model::notifications`].
pub(crate) async fn notifying() -> Daemon {
    let daemon = Daemon::new().await.policy("allowed_tools: [notify, calculator, schedule]");
    let url = daemon.model.url.clone();
    daemon.set("TOOLS__NOTIFY__BASE_URL", url).set("TOOLS__NOTIFY__TOPIC", "house")
}

/// A webhook's entry for `triggers.yaml`.
pub(crate) fn hook(id: &str, keys: &str) -> String {
    format!("{{id: {id}, bearer_token: {HOOK_TOKEN}, {keys}}}")
}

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

/// Reads a streamed body until it has held `wanted`, and gives all that was read.
pub(crate) async fn read_until(response: &mut reqwest::Response, wanted: &str) -> String {
    let mut read = Vec::new();
    while !String::from_utf8_lossy(&read).contains(wanted) {
        let chunk = tokio::time::timeout(Duration::from_secs(60), response.chunk()).await.unwrap().unwrap();
        read.extend(chunk.unwrap_or_else(|| panic!("no {wanted} in {}", String::from_utf8_lossy(&read))));
    }
    String::from_utf8_lossy(&read).into_owned()
}

/// Serves a stand-in on loopback until the test ends, and gives its URL.
pub(crate) async fn serve(routes: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

/// A port below the range that the kernel hands out, so that no connection takes it meanwhile.
pub(crate) fn free_port() -> u16 {
    use std::sync::atomic::AtomicU32;
    use std::sync::atomic::Ordering::Relaxed;
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let candidate = || 10_000 + ((std::process::id() * 211 + NEXT.fetch_add(1, Relaxed)) % 20_000) as u16;
    std::iter::repeat_with(candidate)
        .find(|&port| std::net::TcpListener::bind(("127.0.0.1", port)).is_ok())
        .unwrap()
}
