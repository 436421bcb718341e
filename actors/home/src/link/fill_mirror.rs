//! Fills the mirror.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_automation::Location;
use caesar_gate::{ToolError, ToolErrorKind};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::time::sleep;

use super::connection::Connection;
use super::protocol::{Command, Config, EntityEntry, ExposedEntitiesAnswer, NoneIfInvalid, parsed_items};
use crate::mirror::{RawState, Registry, Service};
use crate::{EntityState, Home, Update};

/// Home Assistant answers before it has started, and calls made then "succeed" and do nothing.
pub(super) async fn wait_until_running(connection: &Connection) -> Result<Config, ToolError> {
    for _ in 0..20 {
        let config: Config = connection.send_command(Command::GetConfig).await?;
        if config.state == "RUNNING" {
            return Ok(config);
        }
        sleep(Duration::from_millis(500)).await;
    }
    Err(ToolErrorKind::Offline.because("Home Assistant is still starting"))
}

/// The last step of connecting. `connection_number` tells this connection from earlier ones.
pub(super) async fn load_states(
    connection: &Connection,
    home: &Home,
    connection_number: u64,
) -> Result<(), ToolError> {
    let home = home.clone();
    let replace = move |states| {
        let states: Vec<RawState> = parsed_items(states);
        let states: Vec<Arc<EntityState>> = states.into_iter().map(|state| Arc::new(state.into())).collect();
        let mut mirror = home.inner.mirror.write();
        mirror.replace_states(states.clone());
        home.inner.connection_number.send_replace(Some(connection_number));
        let _ = home.inner.updates.send(Update::StatesReloaded(states.into(), mirror.registry().clone()));
    };
    connection.send_command_then(Command::GetStates, replace).await
}

pub(super) async fn load_registry(connection: &Connection, home: &Home) -> Result<(), ToolError> {
    let registry = read_registry(connection).await?;
    let mut mirror = home.inner.mirror.write();
    mirror.replace_registry(registry);
    let _ = home.inner.updates.send(Update::RegistriesChanged(mirror.registry().clone()));
    Ok(())
}

pub(super) async fn read_registry(connection: &Connection) -> Result<Registry, ToolError> {
    let config: Config = connection.send_command(Command::GetConfig).await?;
    let exposed =
        send_optional_command(connection, Command::ListExposed).await?.map(|list: ExposedEntitiesAnswer| {
            let entities = list.exposed_entities.into_iter();
            entities.filter(|(_, exposure)| exposure.conversation).map(|(id, _)| id).collect()
        });
    let mut registry = Registry {
        entities: parsed_items(connection.send_command(Command::ListEntities).await?),
        devices: parsed_items(connection.send_command(Command::ListDevices).await?),
        areas: parsed_items(connection.send_command(Command::ListAreas).await?),
        floors: parsed_items(
            send_optional_command(connection, Command::ListFloors).await?.unwrap_or_default(),
        ),
        labels: parsed_items(
            send_optional_command(connection, Command::ListLabels).await?.unwrap_or_default(),
        ),
        services: services(connection).await?,
        time_zone: config.time_zone.and_then(|zone| zone.parse().ok()),
        location: config.latitude.zip(config.longitude).map(|(latitude, longitude)| Location {
            latitude,
            longitude,
            elevation: config.elevation.unwrap_or(0.0),
        }),
        temperature_unit: config.unit_system.temperature,
        exposed,
        aliases: HashMap::new(),
    };
    registry.aliases = aliases(connection, &registry).await?;
    Ok(registry)
}

async fn services(connection: &Connection) -> Result<HashMap<String, HashMap<String, Service>>, ToolError> {
    let domains: HashMap<String, HashMap<String, NoneIfInvalid<Service>>> =
        connection.send_command(Command::GetServices).await?;
    let default_if_invalid =
        |(name, service): (String, NoneIfInvalid<Service>)| (name, service.0.unwrap_or_default());
    Ok(domains
        .into_iter()
        .map(|(domain, services)| (domain, services.into_iter().map(default_if_invalid).collect()))
        .collect())
}

/// Entity aliases need their own command, because the registry's list omits them.
async fn aliases(
    connection: &Connection,
    registry: &Registry,
) -> Result<HashMap<String, Vec<String>>, ToolError> {
    let entity_ids: Vec<String> = registry
        .entities
        .ids()
        .filter(|id| registry.is_unhidden_and_uncategorised(id))
        .map(Into::into)
        .collect();
    if entity_ids.is_empty() {
        return Ok(HashMap::new());
    }
    let entries: Option<HashMap<String, Option<EntityEntry>>> =
        send_optional_command(connection, Command::GetEntityEntries { entity_ids }).await?;
    let aliases = entries
        .into_iter()
        .flatten()
        .filter_map(|(id, entry)| Some((id, entry?.aliases.into_iter().flatten().collect::<Vec<_>>())));
    Ok(aliases.filter(|(_, aliases)| !aliases.is_empty()).collect())
}

/// For commands that an older Home Assistant lacks, or that only an administrator may use.
async fn send_optional_command<T: DeserializeOwned + Send + 'static>(
    connection: &Connection,
    command: Command,
) -> Result<Option<T>, ToolError> {
    match connection.send_command::<Box<RawValue>>(command).await {
        Err(ToolError { kind: ToolErrorKind::Failed, .. }) => Ok(None),
        // An optional answer that cannot be parsed is ignored, so that it does not keep the link down.
        answer => Ok(serde_json::from_str(answer?.get()).ok()),
    }
}
