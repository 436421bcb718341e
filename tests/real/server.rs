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

/// nginx on loopback, with these `location` blocks.
pub(crate) async fn nginx(folder: &std::path::Path, port: u16, locations: &str) -> Server {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|kind| format!("{kind}_temp_path .;"))
        .concat();
    // Some builds default to a group that Debian lacks. Unless it runs as root, nginx ignores `user`.
    let configuration = format!(
        "user root root; daemon off; master_process off; pid pid; events {{}}
        http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; {locations} }} }}"
    );
    std::fs::create_dir_all(folder)
        .and_then(|()| std::fs::write(folder.join("nginx.conf"), configuration))
        .unwrap();
    Server::listening(
        port,
        Command::new("nginx").args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder),
    )
    .await
}
