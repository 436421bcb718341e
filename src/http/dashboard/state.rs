//! What the dashboard keeps between requests. Each request has it as an extension.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::action::RecentActions;
use super::chat_turns::ChatTurns;
use super::session::Sessions;
use super::throttle::Throttle;

#[derive(Clone)]
pub(super) struct Dashboard {
    pub(super) sessions: Arc<Sessions>,
    /// Limits failed logins.
    pub(super) throttle: Arc<Throttle>,
    /// Limits how many open pages may stream the audit log at once.
    pub(super) log_reader_slots: Arc<Semaphore>,
    pub(super) recent_actions: Arc<RecentActions>,
    pub(super) chat_turns: Arc<ChatTurns>,
}
