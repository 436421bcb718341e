//! Measures the release binary from outside: `cargo bench [-- NAME…]`. Models and the house are stand-ins
//! on loopback, in this process, so the figures are the daemon's own.
#![allow(clippy::unwrap_used)]

#[path = "../tests/support/mod.rs"]
mod support;

mod chat;
mod figures;
mod memory;
mod plugins;
mod triggers;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let names: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|wanted| wanted == name);
    // `cargo test --benches` runs this too, without the flag.
    if !std::env::args().any(|word| word == "--bench") {
        return;
    }
    if is_wanted("chat") {
        chat::run().await;
    }
    if is_wanted("memory") {
        memory::run().await;
    }
    if is_wanted("plugins") {
        plugins::run().await;
    }
    if is_wanted("triggers") {
        triggers::run().await;
    }
}
