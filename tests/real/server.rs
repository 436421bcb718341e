//! A server that one test starts, stops and starts again.

use std::process::{Child, Command, Stdio};

use crate::support::until;

pub(crate) struct Server(pub(crate) Child);

impl Server {
    pub(crate) fn spawn(command: &mut Command) -> Self {
        Self(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    pub(crate) async fn listening(port: u16, command: &mut Command) -> Self {
        let mut server = Self::spawn(command);
        until("the server listens", async || {
            assert!(server.0.try_wait().unwrap().is_none(), "{command:?} exited");
            std::net::TcpStream::connect(("127.0.0.1", port)).ok()
        })
        .await;
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
