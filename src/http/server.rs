//! `http`: the task that owns the port and every connection.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use caesar_supervisors::{Child, Fault, Heartbeat};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::error::ApiError;

/// The limit on a request's first line and headers together.
const MAX_HEADER_BYTES: usize = 64 << 10;
const MAX_CONNECTIONS: usize = 4096;
/// Also how long an idle connection is kept.
const HEADER_TIMEOUT: Duration = Duration::from_secs(30);
/// For a client that has stopped reading, or has vanished without closing the connection.
#[cfg(target_os = "linux")]
const WRITE_TIMEOUT_MS: u32 = 60_000;
/// How long requests in progress get to finish at a stop.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(3);

/// The port is bound once and outlives the actor, so clients queue while it restarts.
pub(crate) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    // Raise the open file limit, usually 1,024: each chat holds a socket to its client and one to the model.
    let file_limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: file_limit.current.max(file_limit.maximum.map(|hard_limit| hard_limit.min(16_384))),
            ..file_limit
        },
    );
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(1024)?.into_std()
}

pub(super) fn child(router: Router, listener: TcpListener) -> Child {
    let run = async |(router, listener): (Router, Arc<TcpListener>), heartbeat| {
        let listener =
            listener.try_clone().and_then(tokio::net::TcpListener::from_std).map_err(Fault::error)?;
        let server = Server {
            router,
            stop_accepting: CancellationToken::new(),
            abort_requests: CancellationToken::new(),
        };
        server.run(listener, heartbeat).await;
        Ok(())
    };
    Child::task("http", (router, Arc::new(listener)), run)
        .stop_deadline(DRAIN_TIMEOUT + Duration::from_millis(500))
}

/// Tells an endless response, such as the live log, that the server is stopping.
#[derive(Clone)]
pub(super) struct ServerStopping(pub(super) CancellationToken);

#[derive(Clone)]
struct Server {
    router: Router,
    /// Cancelled when a stop begins, so that no more requests are taken.
    stop_accepting: CancellationToken,
    /// Cancelled after `DRAIN_TIMEOUT`, so that requests still in progress get a 503.
    abort_requests: CancellationToken,
}

impl Server {
    async fn run(self, listener: tokio::net::TcpListener, heartbeat: Heartbeat) {
        let mut connections = JoinSet::new();
        heartbeat.ready();
        tokio::select! {
            () = self.accept(listener, &mut connections, &heartbeat) => {}
            () = heartbeat.stop_requested() => {}
        }
        self.stop_accepting.cancel();
        let mut all_ended = pin!(async { while connections.join_next().await.is_some() {} });
        if timeout(DRAIN_TIMEOUT, &mut all_ended).await.is_err() {
            self.abort_requests.cancel();
            all_ended.await;
        }
    }

    async fn accept(
        &self,
        listener: tokio::net::TcpListener,
        connections: &mut JoinSet<()>,
        heartbeat: &Heartbeat,
    ) {
        loop {
            let has_capacity = connections.len() < MAX_CONNECTIONS;
            tokio::select! {
                accepted = heartbeat.wait(listener.accept()), if has_capacity => match accepted {
                    Ok((stream, peer)) => _ = connections.spawn(self.clone().serve_connection(stream, peer)),
                    // Most likely it is out of file descriptors, and must wait for some to close.
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        sleep(Duration::from_millis(250)).await;
                    }
                },
                Some(_) = heartbeat.wait(connections.join_next()) => {}
            }
        }
    }

    async fn serve_connection(self, stream: TcpStream, peer: SocketAddr) {
        let _ = stream.set_nodelay(true);
        #[cfg(target_os = "linux")]
        let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, WRITE_TIMEOUT_MS);
        let router = TowerToHyperService::new(self.router.clone());
        let service = service_fn(|mut request: hyper::Request<_>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            request.extensions_mut().insert(ServerStopping(self.stop_accepting.clone()));
            let answer = self.abort_requests.clone().run_until_cancelled_owned(router.call(request));
            let stopping =
                || Ok(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "CAESAR is stopping").into_response());
            async move { answer.await.unwrap_or_else(stopping) }
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT);
        builder.max_buf_size(MAX_HEADER_BYTES).max_header_size(MAX_HEADER_BYTES);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        if self.stop_accepting.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
