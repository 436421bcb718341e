//! Unix signals for long-running commands: SIGTERM and Ctrl-C stop, and SIGHUP reloads.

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
        // With SIGXFSZ handled, exceeding the file size limit fails the write and does not kill the process.
        drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
        Ok(Self { terminate, interrupt, hang_up: signal(SignalKind::hangup())? })
    }

    /// Does `on_start`, then reloads on each SIGHUP, until SIGTERM or Ctrl-C.
    pub(super) async fn handle_until_stop(
        mut self,
        on_start: impl Future<Output = ()>,
        reload: impl AsyncFn() -> anyhow::Result<()>,
    ) {
        let reload_on_hangup = async {
            on_start.await;
            while self.hang_up.recv().await.is_some() {
                let _ = reload().await.inspect_err(|error| tracing::error!(%error, "cannot reload"));
            }
        };
        tokio::select! {
            () = reload_on_hangup => {}
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
