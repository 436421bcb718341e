//! Short connections, for `up`, `doctor` and `automations import`.

use std::sync::Arc;

use caesar_automation::House;
use caesar_config::Policy;
use caesar_config::settings::HomeAssistant;
use caesar_gate::ToolError;
use caesar_supervisors::Fault;
use futures_util::future::join_all;
use serde::Deserialize;
use serde_json::Value;

use super::connection::Connection;
use super::protocol::{Command, parsed_items};
use super::{fill_mirror, socket};
use crate::EntityState;
use crate::mirror::{RawState, Snapshot};

/// Home Assistant's services and entities. A list is empty if its request failed.
pub struct Inventory {
    pub service_names: Vec<String>,
    pub entity_ids: Vec<String>,
    pub time_zone: Option<chrono_tz::Tz>,
    snapshot: Snapshot,
}

/// One of Home Assistant's own automations.
pub struct HomeAssistantAutomation {
    pub state: Arc<EntityState>,
    /// With any blueprint, includes and secrets filled in.
    pub config: Result<Value, ToolError>,
}

impl Inventory {
    pub fn house(&self) -> House {
        House::connected(self.snapshot.states.iter().cloned(), self.snapshot.registry.clone())
    }

    /// The entities that the model may not see.
    pub fn hidden<'a>(&'a self, policy: &'a Policy) -> impl Iterator<Item = &'a Arc<EntityState>> {
        self.snapshot.hidden(policy)
    }
}

/// Signs in and leaves again. Gives Home Assistant's version.
pub async fn probe(settings: &HomeAssistant) -> Result<String, Fault> {
    Ok(socket::open(settings).await?.1)
}

pub async fn fetch_inventory(settings: &HomeAssistant) -> Result<Inventory, Fault> {
    while_connected(settings, read_inventory).await
}

/// The house, and those of its automations that are `is_wanted`. Only an administrator may read them.
pub async fn fetch_automations(
    settings: &HomeAssistant,
    is_wanted: impl Fn(&EntityState) -> bool,
) -> Result<(House, Vec<HomeAssistantAutomation>), Fault> {
    const REQUESTS_AT_ONCE: usize = 50;

    #[derive(Deserialize)]
    struct Answer {
        config: Value,
    }

    let read_all = async |connection: &Connection| {
        let read_one = async |state: &&Arc<EntityState>| {
            let answer = connection
                .send_command::<Answer>(Command::AutomationConfig { entity_id: state.entity_id.clone() })
                .await;
            HomeAssistantAutomation { state: Arc::clone(state), config: answer.map(|answer| answer.config) }
        };
        let (house, mut automations) = (read_inventory(connection).await.house(), Vec::new());
        let wanted: Vec<_> = house
            .states
            .values()
            .filter(|state| state.domain() == "automation" && is_wanted(state))
            .collect();
        for states in wanted.chunks(REQUESTS_AT_ONCE) {
            automations.extend(join_all(states.iter().map(&read_one)).await);
        }
        (house, automations)
    };
    while_connected(settings, read_all).await
}

async fn while_connected<T>(
    settings: &HomeAssistant,
    work: impl AsyncFnOnce(&Connection) -> T,
) -> Result<T, Fault> {
    let (socket, _) = socket::open(settings).await?;
    let (connection, stream) = Connection::new(socket, settings.timeout);
    let work_once_running = async {
        fill_mirror::wait_until_running(&connection).await.map_err(Fault::waiting)?;
        Ok(work(&connection).await)
    };
    tokio::select! {
        output = work_once_running => output,
        why = connection.read_until_closed(stream, |_| ()) => Err(Fault::waiting(format!("lost Home Assistant: {why}"))),
    }
}

async fn read_inventory(connection: &Connection) -> Inventory {
    let (registry, states) =
        tokio::join!(fill_mirror::read_registry(connection), connection.send_command(Command::GetStates));
    let (registry, states): (_, Vec<RawState>) =
        (registry.unwrap_or_default(), parsed_items(states.unwrap_or_default()));
    let states: Vec<Arc<EntityState>> = states.into_iter().map(|state| Arc::new(state.into())).collect();
    let services = registry
        .services
        .iter()
        .flat_map(|(domain, names)| names.keys().map(move |name| format!("{domain}.{name}")));
    Inventory {
        service_names: services.collect(),
        entity_ids: states.iter().map(|entity| entity.entity_id.to_string()).collect(),
        time_zone: registry.time_zone,
        snapshot: Snapshot { states, registry: registry.into() },
    }
}
