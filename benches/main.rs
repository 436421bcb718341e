//! Measures the release binary from outside; `benches/run` runs it. Models and the house are stand-ins on
//! loopback, in this process, so the figures are the daemon's own.
#![allow(clippy::unwrap_used)]

#[path = "../tests/support/mod.rs"]
mod support;

mod agents;
mod authoring;
mod automations;
mod channels;
mod chat;
mod dashboard;
mod evolve;
mod figures;
mod memory;
mod plugins;
mod stress;
mod triggers;
mod voice;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

/// It is given 1 for the usual size, or 10.
type Bench = fn(usize) -> LocalBoxFuture<'static, ()>;

const BENCHES: [(&str, Bench); 14] = [
    ("chat", |scale| chat::run(scale).boxed_local()),
    ("baseline", |scale| chat::baseline(scale).boxed_local()),
    ("crowd", |scale| chat::crowd(scale).boxed_local()),
    ("voice", |scale| voice::run(scale).boxed_local()),
    ("agents", |scale| agents::run(scale).boxed_local()),
    ("plugins", |scale| plugins::run(scale).boxed_local()),
    ("triggers", |scale| triggers::run(scale).boxed_local()),
    ("automations", |scale| automations::run(scale).boxed_local()),
    ("authoring", |scale| authoring::run(scale).boxed_local()),
    ("channels", |scale| channels::run(scale).boxed_local()),
    ("stress", |scale| stress::run(scale).boxed_local()),
    ("evolve", |scale| evolve::run(scale).boxed_local()),
    ("dashboard", |scale| dashboard::run(scale).boxed_local()),
    ("memory", |scale| memory::run(scale).boxed_local()),
];
const SIZES: [(&str, usize); 2] = [("usual", 1), ("tenfold", 10)];

/// Those that the command line names, or else all.
fn chosen<T: Copy>(all: &[(&'static str, T)]) -> Vec<(&'static str, T)> {
    let named: Vec<_> =
        all.iter().copied().filter(|(name, _)| std::env::args().any(|word| word == *name)).collect();
    if named.is_empty() { all.to_vec() } else { named }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    // `cargo test --benches` runs this too, without the flag.
    if !std::env::args().any(|word| word == "--bench") {
        return;
    }
    for (size, scale) in chosen(&SIZES) {
        for (name, run) in chosen(&BENCHES) {
            println!("\n{name}, {size}");
            run(scale).await;
        }
    }
}
