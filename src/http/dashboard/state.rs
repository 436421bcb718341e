//! What the dashboard keeps between requests. Each request has it as an extension.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::action::RecentActions;
use super::chat_turns::ChatTurns;
use super::session::LoginSessions;
use super::throttle::LoginThrottle;

#[derive(Clone)]
pub(super) struct DashboardState {
    pub(super) sessions: Arc<LoginSessions>,
    /// Limits failed logins.
    pub(super) throttle: Arc<LoginThrottle>,
    /// Limits how many open pages may stream the audit log at once.
    pub(super) audit_stream_slots: Arc<Semaphore>,
    pub(super) recent_actions: Arc<RecentActions>,
    pub(super) chat_turns: Arc<ChatTurns>,
}
