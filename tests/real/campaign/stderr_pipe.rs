//! The daemon's standard error, as a pipe that can be left unread.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;

use crate::support::Daemon;

const O_NONBLOCK: i32 = 0o4000;

pub(super) struct StderrPipe {
    pipe: Arc<Mutex<File>>,
    _copier: AbortOnDropHandle<()>,
}

impl StderrPipe {
    /// Has the daemon write to the pipe from its next start on. What it writes is copied to its usual log.
    pub(super) fn attach(daemon: &mut Daemon) -> Self {
        assert!(std::process::Command::new("mkfifo").arg(daemon.path("stderr")).status().unwrap().success());
        daemon.program.splice(..0, ["sh", "-c", r#"exec "$0" "$@" 2>stderr"#].map(Into::into));
        let pipe = File::options()
            .read(true)
            .write(true)
            .custom_flags(O_NONBLOCK)
            .open(daemon.path("stderr"))
            .unwrap();
        let (pipe, mut log) = (
            Arc::new(Mutex::new(pipe)),
            File::options().create(true).append(true).open(daemon.path("log")).unwrap(),
        );
        let source = pipe.clone();
        let copier = tokio::spawn(async move {
            loop {
                let mut bytes = Vec::new();
                let _ = source.lock().await.read_to_end(&mut bytes);
                bytes.retain(|&byte| byte != 0);
                log.write_all(&bytes).unwrap();
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        });
        Self { pipe, _copier: AbortOnDropHandle::new(copier) }
    }

    /// Fills the pipe, and reads nothing meanwhile.
    pub(super) async fn block(&self, meanwhile: impl Future<Output = ()>) {
        let mut pipe = self.pipe.lock().await;
        while pipe.write_all(&[0; 512]).is_ok() {}
        meanwhile.await;
    }
}
