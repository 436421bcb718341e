//! The router's state. A route names the handles that it uses, such as `State<Gate>`, and gets only those.

use std::sync::Arc;

use axum::extract::FromRef;

use crate::handles::Handles;

#[derive(Clone)]
pub(super) struct AppState {
    pub(super) handles: Arc<Handles>,
}

macro_rules! impl_from_ref {
    ($($field:ident: $handle:ty,)*) => {
        $(impl FromRef<AppState> for $handle {
            fn from_ref(state: &AppState) -> Self {
                state.handles.$field.clone()
            }
        })*
    };
}

impl_from_ref! {
    settings: Arc<caesar_config::Settings>,
    root: caesar_supervisors::Supervisor,
    store: caesar_store::Store,
    gate: caesar_gate::Gate,
    home: Option<caesar_home::Home>,
    channels: caesar_channels::Channels,
    legion: caesar_legion::Legion,
    llm: caesar_llm::Gateway,
    memory: caesar_memory::Memory,
    brain: caesar_brain::Brain,
    goals: caesar_goals::Goals,
    triggers: caesar_triggers::Triggers,
    automations: caesar_triggers::Automations,
    authoring: caesar_authoring::Authoring,
    reloader: caesar_reloader::Reloader,
}
