//! Short connections, for `up` and `doctor`.

use std::collections::HashMap;

use caesar_config::settings::HomeAssistant;
use caesar_supervisors::Fault;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::connection::Connection;
use super::protocol::Command;
use super::{load, socket};

/// Home Assistant's services and entities. A list is empty if its request failed.
pub struct Inventory {
    pub services: Vec<String>,
    pub entities: Vec<String>,
    pub time_zone: Option<chrono_tz::Tz>,
}

#[derive(Deserialize)]
struct Entity {
    entity_id: String,
}

/// Signs in and leaves again. Gives Home Assistant's version.
pub async fn probe(settings: &HomeAssistant) -> Result<String, Fault> {
    Ok(socket::open(settings).await?.1)
}

pub async fn inventory(settings: &HomeAssistant) -> Result<Inventory, Fault> {
    let (socket, _) = socket::open(settings).await?;
    let (connection, stream) = Connection::new(socket, settings.timeout);
    let asking = async {
        let config = load::wait_until_running(&connection).await.map_err(Fault::waiting)?;
        let lists = tokio::join!(
            connection.ask::<HashMap<String, HashMap<String, IgnoredAny>>>(Command::GetServices),
            connection.ask::<Vec<Entity>>(Command::GetStates),
        );
        Ok::<_, Fault>((config, lists))
    };
    let (config, (domains, entities)) = tokio::select! {
        answers = asking => answers?,
        why = connection.read(stream, |_| ()) => {
            return Err(Fault::waiting(format!("lost Home Assistant: {why}")));
        }
    };
    let services = domains
        .iter()
        .flatten()
        .flat_map(|(domain, names)| names.keys().map(move |name| format!("{domain}.{name}")));
    let entities = entities.into_iter().flatten().map(|entity| entity.entity_id);
    Ok(Inventory {
        services: services.collect(),
        entities: entities.collect(),
        time_zone: config.time_zone.and_then(|zone| zone.parse().ok()),
    })
}
