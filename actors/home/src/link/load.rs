//! Fills the mirror.

use std::collections::HashMap;
use std::time::Duration;

use caesar_gate::{Failure, ToolError};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::connection::Connection;
use crate::mirror::Registry;
use crate::{Home, Update};

/// Home Assistant answers before it has started, and calls made then "succeed" and do nothing.
pub(super) async fn until_running(connection: &Connection) -> Result<(), ToolError> {
    for _ in 0..20 {
        if connection.ask::<Value>(json!({"type": "get_config"})).await?["state"] == "RUNNING" {
            return Ok(());
        }
        sleep(Duration::from_millis(500)).await;
    }
    Err(Failure::Offline.because("Home Assistant is still starting"))
}

pub(super) async fn states(connection: &Connection, home: &Home) -> Result<(), ToolError> {
    let home = home.clone();
    let replace = move |states: Vec<_>| {
        let mut mirror = home.0.mirror.write();
        mirror.replace_states(states.clone());
        let _ = home.0.updates.send(Update::Reloaded(states.into()));
    };
    connection.ask_then(json!({"type": "get_states"}), replace).await
}

pub(super) async fn registry(connection: &Connection, home: &Home) -> Result<(), ToolError> {
    let command = |name: &str| json!({"type": name});
    let config: Value = connection.ask(command("get_config")).await?;
    let exposure: Option<Value> = if_offered(connection, command("homeassistant/expose_entity/list")).await?;
    let exposed = exposure.as_ref().and_then(|list| list["exposed_entities"].as_object()).map(|entities| {
        entities.iter().filter(|(_, to)| to["conversation"] == true).map(|(id, _)| id.clone()).collect()
    });
    let mut registry = Registry {
        entities: connection
            .ask::<Vec<_>>(command("config/entity_registry/list"))
            .await?
            .into_iter()
            .collect(),
        devices: connection
            .ask::<Vec<_>>(command("config/device_registry/list"))
            .await?
            .into_iter()
            .collect(),
        areas: connection.ask::<Vec<_>>(command("config/area_registry/list")).await?.into_iter().collect(),
        floors: if_offered::<Vec<_>>(connection, command("config/floor_registry/list"))
            .await?
            .into_iter()
            .flatten()
            .collect(),
        labels: if_offered::<Vec<_>>(connection, command("config/label_registry/list"))
            .await?
            .into_iter()
            .flatten()
            .collect(),
        services: connection.ask(command("get_services")).await?,
        time_zone: config["time_zone"].as_str().and_then(|zone| zone.parse().ok()),
        exposed,
        aliases: HashMap::new(),
    };
    registry.aliases = aliases(connection, &registry).await?;
    home.0.mirror.write().replace_registry(registry);
    Ok(())
}

/// The registry's list leaves them out.
async fn aliases(
    connection: &Connection,
    registry: &Registry,
) -> Result<HashMap<String, Vec<String>>, ToolError> {
    #[derive(Deserialize)]
    struct Entry {
        /// A null stands for the entity's own name.
        #[serde(default)]
        aliases: Vec<Option<String>>,
    }

    let ids: Vec<_> = registry.entities.ids().filter(|id| registry.is_primary(id)).collect();
    if ids.is_empty() {
        return Ok(HashMap::new());
    }
    let command = json!({"type": "config/entity_registry/get_entries", "entity_ids": ids});
    let entries =
        if_offered::<HashMap<String, Option<Entry>>>(connection, command).await?.into_iter().flatten();
    let aliases = entries
        .filter_map(|(id, entry)| Some((id, entry?.aliases.into_iter().flatten().collect::<Vec<_>>())));
    Ok(aliases.filter(|(_, aliases)| !aliases.is_empty()).collect())
}

/// For commands that an older Home Assistant lacks, or that only an administrator may use.
async fn if_offered<T: DeserializeOwned + Send + 'static>(
    connection: &Connection,
    command: Value,
) -> Result<Option<T>, ToolError> {
    match connection.ask::<Box<RawValue>>(command).await {
        Err(ToolError { kind: Failure::Failed, .. }) => Ok(None),
        // What is optional must not keep the link down, whatever shape it comes in.
        answer => Ok(serde_json::from_str(answer?.get()).ok()),
    }
}
