//! What the dashboard keeps between requests. Each request has it as an extension.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::session::Sessions;
use super::throttle::Throttle;

#[derive(Clone)]
pub(super) struct Dashboard {
    pub(super) sessions: Arc<Sessions>,
    pub(super) throttle: Arc<Throttle>,
    /// One permit for each page that follows the audit log.
    pub(super) log_readers: Arc<Semaphore>,
}
