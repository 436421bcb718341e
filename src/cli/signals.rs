//! What the commands that keep running do about signals.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

pub(super) struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hang_up: Signal,
}

impl Signals {
    /// To be called before boot, so that a signal which comes early still gets an orderly stop.
    pub(super) fn listen() -> io::Result<Self> {
        let (terminate, interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        // A limit on file size is then a write that fails, like a full disk, and not the end of the process.
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        Ok(Self { terminate, interrupt, hang_up: signal(SignalKind::hangup())? })
    }

    /// Does `first`, then reloads on each SIGHUP, until SIGTERM or Ctrl-C.
    pub(super) async fn until_stop(
        mut self,
        first: impl Future<Output = ()>,
        reload: impl AsyncFn() -> anyhow::Result<()>,
    ) {
        let attend = async {
            first.await;
            while self.hang_up.recv().await.is_some() {
                let _ = reload().await.inspect_err(|error| tracing::error!(%error, "cannot reload"));
            }
        };
        tokio::select! {
            () = attend => {}
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
