//! Short connections, for `up` and `doctor`.

use std::sync::Arc;

use caesar_config::Policy;
use caesar_config::settings::HomeAssistant;
use caesar_supervisors::Fault;

use super::connection::Connection;
use super::protocol::{Command, parsed_items};
use super::{load, socket};
use crate::EntityState;
use crate::mirror::{RawState, Snapshot};

/// Home Assistant's services and entities. A list is empty if its request failed.
pub struct Inventory {
    pub services: Vec<String>,
    pub entities: Vec<String>,
    pub time_zone: Option<chrono_tz::Tz>,
    snapshot: Snapshot,
}

impl Inventory {
    /// The entities that the model may not see.
    pub fn hidden<'a>(&'a self, policy: &'a Policy) -> impl Iterator<Item = &'a Arc<EntityState>> {
        self.snapshot.hidden(policy)
    }
}

/// Signs in and leaves again. Gives Home Assistant's version.
pub async fn probe(settings: &HomeAssistant) -> Result<String, Fault> {
    Ok(socket::open(settings).await?.1)
}

pub async fn inventory(settings: &HomeAssistant) -> Result<Inventory, Fault> {
    let (socket, _) = socket::open(settings).await?;
    let (connection, stream) = Connection::new(socket, settings.timeout);
    let asking = async {
        load::wait_until_running(&connection).await.map_err(Fault::waiting)?;
        Ok::<_, Fault>(tokio::join!(load::read_registry(&connection), connection.ask(Command::GetStates)))
    };
    let (registry, states) = tokio::select! {
        answers = asking => answers?,
        why = connection.read(stream, |_| ()) => {
            return Err(Fault::waiting(format!("lost Home Assistant: {why}")));
        }
    };
    let (registry, states): (_, Vec<RawState>) =
        (registry.unwrap_or_default(), parsed_items(states.unwrap_or_default()));
    let states: Vec<Arc<EntityState>> = states.into_iter().map(|state| Arc::new(state.into())).collect();
    let services = registry
        .services
        .iter()
        .flat_map(|(domain, names)| names.keys().map(move |name| format!("{domain}.{name}")));
    Ok(Inventory {
        services: services.collect(),
        entities: states.iter().map(|entity| entity.entity_id.to_string()).collect(),
        time_zone: registry.time_zone,
        snapshot: Snapshot { states, registry: registry.into() },
    })
}
