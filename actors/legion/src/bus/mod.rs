//! Workers on other machines, over NATS. Local workers do not need it.

mod connection;
mod link;
mod outpost_relay;
mod permissions;
mod protocol;
mod registry;

pub use connection::probe;
pub(crate) use link::RemoteWorker;
pub(crate) use outpost_relay::relay;
pub use permissions::{praetor_nats_user_config, worker_nats_user_config};
pub use registry::RemoteWorkerInfo;
pub(crate) use registry::RemoteWorkerRegistry;
