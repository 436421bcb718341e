//! What the dashboard keeps between requests. Each request has it as an extension.

use std::sync::Arc;

use tokio::sync::Semaphore;

use super::form_submission::DuplicateFormGuard;
use super::login_throttle::LoginThrottle;
use super::session::LoginSessions;
use super::unstored_chat_turns::UnstoredChatTurns;

#[derive(Clone)]
pub(super) struct DashboardState {
    pub(super) sessions: Arc<LoginSessions>,
    /// Limits failed logins.
    pub(super) login_throttle: Arc<LoginThrottle>,
    /// Limits how many open pages may stream the audit log at once.
    pub(super) audit_stream_slots: Arc<Semaphore>,
    /// The latest forms, so that one which is sent twice is carried out once.
    pub(super) duplicate_form_guard: Arc<DuplicateFormGuard>,
    pub(super) unstored_chat_turns: Arc<UnstoredChatTurns>,
}
