//! `http`: the actor that owns the port and every connection.

use std::convert::Infallible;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use caesar_supervisors::{Actor, Address, Child, Context, Fault};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::ApiError;
use crate::praetor::Praetor;

const MAX_CONNECTIONS: usize = 4096;
/// Also how long an idle connection is kept.
const HEADER_DEADLINE: Duration = Duration::from_secs(30);
/// For a client that has stopped reading, or has gone without a word.
#[cfg(target_os = "linux")]
const WRITE_DEADLINE_MS: u32 = 60_000;
/// How long requests in progress get to finish at a stop.
const DRAIN: Duration = Duration::from_secs(3);

/// The port is bound once and outlives the actor, so clients queue while it restarts.
pub(crate) fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    // Each chat holds two sockets, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile);
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit { current: files.current.max(files.maximum.map(|most| most.min(16_384))), ..files },
    );
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(1024)?.into_std()
}

pub(crate) fn server(praetor: Arc<Praetor>, listener: TcpListener) -> Child {
    let args = (praetor, Arc::new(listener));
    Child::actor::<Server>(&Address::new("http", 1), args).stop_deadline(DRAIN + Duration::from_millis(500))
}

/// Tells a response that has no end of its own that the server is stopping.
#[derive(Clone)]
pub(super) struct Closing(pub(super) CancellationToken);

#[derive(Clone, Default)]
struct Server {
    connections: TaskTracker,
    /// Take no more requests.
    closing: CancellationToken,
    /// Give up on those that are in progress.
    closed: CancellationToken,
}

impl Actor for Server {
    type Args = (Arc<Praetor>, Arc<TcpListener>);
    type Message = Infallible;

    async fn start((praetor, listener): Self::Args, context: &mut Context<Self>) -> Result<Self, Fault> {
        let listener =
            listener.try_clone().and_then(tokio::net::TcpListener::from_std).map_err(Fault::error)?;
        let server = Self::default();
        context.spawn(server.clone().accept(listener, super::router(praetor)));
        Ok(server)
    }

    async fn handle(&mut self, never: Infallible, _: &mut Context<Self>) -> Result<(), Fault> {
        match never {}
    }

    async fn stop(self) {
        self.closing.cancel();
        self.connections.close();
        if timeout(DRAIN, self.connections.wait()).await.is_err() {
            self.closed.cancel();
            self.connections.wait().await;
        }
    }
}

impl Server {
    async fn accept(self, listener: tokio::net::TcpListener, router: Router) -> Result<(), Fault> {
        let mut tasks = JoinSet::new();
        loop {
            let has_room = tasks.len() < MAX_CONNECTIONS && !self.closing.is_cancelled();
            tokio::select! {
                accepted = listener.accept(), if has_room => match accepted {
                    Ok((stream, peer)) => {
                        tasks.spawn(self.connections.track_future(self.clone().converse(stream, peer, router.clone())));
                    }
                    // Most likely out of descriptors, which only time can mend.
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        sleep(Duration::from_millis(250)).await;
                    }
                },
                Some(_) = tasks.join_next() => {}
                else => return Ok(()),
            }
        }
    }

    async fn converse(self, stream: TcpStream, peer: SocketAddr, router: Router) {
        let _ = stream.set_nodelay(true);
        #[cfg(target_os = "linux")]
        let _ = rustix::net::sockopt::set_tcp_user_timeout(&stream, WRITE_DEADLINE_MS);
        let router = TowerToHyperService::new(router);
        let service = service_fn(|mut request: hyper::Request<_>| {
            request.extensions_mut().insert(ConnectInfo(peer));
            request.extensions_mut().insert(Closing(self.closing.clone()));
            let answer = self.closed.clone().run_until_cancelled_owned(router.call(request));
            let stopping =
                || Ok(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "CAESAR is stopping").into_response());
            async move { answer.await.unwrap_or_else(stopping) }
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE).max_buf_size(64 << 10);
        let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
        if self.closing.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }
}
