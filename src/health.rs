//! Whether the daemon is healthy, and if not, why.

use caesar_automation::AutomationState;
use caesar_channels::Channels;
use caesar_legion::Legion;
use caesar_reloader::Reloader;
use caesar_store::Store;
use caesar_supervisors::{State, Supervisor};
use caesar_triggers::Automations;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Serialize, Deserialize, ToSchema)]
pub(crate) struct Health {
    status: Status,
    version: String,
    /// Why it is degraded.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) causes: Vec<String>,
}

#[derive(PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    Degraded,
}

impl Health {
    /// `/healthz` needs no token, so this quotes no file and no actor's error.
    pub(crate) fn check(
        root: &Supervisor,
        store: &Store,
        legion: &Legion,
        reloader: &Reloader,
        automations: &Automations,
        channels: &Channels,
    ) -> Self {
        let mut causes: Vec<_> = store.fault().iter().map(ToString::to_string).collect();
        if reloader.report().has_problems() {
            causes.push("a file was rejected; `caesar check` says why".into());
        }
        if !legion.rejected_plugins().is_empty() {
            causes.push("a plugin was rejected; `caesar check` says why".into());
        }
        for state in [AutomationState::Quarantined, AutomationState::Rejected]
            .into_iter()
            .filter(|&state| automations.has_any_in_state(state))
        {
            causes.push(format!("an automation is {}; `caesar automations list` says why", state.name()));
        }
        causes.extend(channels.health_problems());
        let down = root.snapshot().into_iter().filter(|actor| actor.state != State::Running);
        causes.extend(down.map(|actor| format!("{} is {}", actor.name, actor.state)));
        let status = if causes.is_empty() { Status::Ok } else { Status::Degraded };
        Self { status, version: crate::VERSION.into(), causes }
    }

    pub(crate) fn is_ok(&self) -> bool {
        self.status == Status::Ok
    }
}
