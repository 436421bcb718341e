//! Workers on other machines, over NATS. Local workers do not need it.

mod connection;
mod link;
mod permissions;
mod protocol;
mod registry;
mod relay;

pub use connection::probe;
pub(crate) use link::RemoteWorker;
pub use permissions::{praetor_user, worker_user};
pub(crate) use registry::Registry;
pub use registry::RemoteWorkerInfo;
pub(crate) use relay::relay;
