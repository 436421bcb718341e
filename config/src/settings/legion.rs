//! Which workers run, and where.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Map, Value};

use super::reader::{Reader, SettingValue};
use crate::{Secret, text};

#[derive(Debug, Clone)]
pub struct Legion {
    /// The built-in workers to run. `None` is every one that has its settings.
    pub inprocess_workers: Option<Vec<String>>,
    pub plugins: Plugins,
    pub bus: Option<Bus>,
}

impl Legion {
    /// Whether the operator's list, if there is one, lets this built-in run.
    pub fn is_worker_enabled(&self, worker_id: &str) -> bool {
        self.inprocess_workers.as_ref().is_none_or(|listed| listed.iter().any(|id| id == worker_id))
    }

    pub(super) fn read(reader: &mut Reader) -> Self {
        Self {
            inprocess_workers: reader.get("LEGION__INPROCESS_WORKERS"),
            plugins: Plugins::read(reader),
            bus: Bus::read(reader),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Plugins {
    pub enabled: bool,
    pub dir: PathBuf,
    /// Holds a data folder for each confined plugin. It is beside the database.
    pub data_dir: PathBuf,
    /// More places to look, from `agents.yaml`.
    pub extra_plugin_folders: Vec<PathBuf>,
    /// The only plugins that may load, by their manifest's `distribution` or else their folder's name.
    pub allowlist: Option<Vec<String>>,
    pub start_timeout: Duration,
    /// By `<WORKER_ID>__<FIELD>`. Any of them may be a secret.
    raw_settings: BTreeMap<String, Secret>,
}

impl Plugins {
    pub fn with_extra_plugin_folders(&self, extra_plugin_folders: &[PathBuf]) -> Self {
        Self { extra_plugin_folders: extra_plugin_folders.to_vec(), ..self.clone() }
    }

    fn read(reader: &mut Reader) -> Self {
        Self {
            enabled: reader.get("PLUGINS__ENABLED").unwrap_or(true),
            extra_plugin_folders: Vec::new(),
            data_dir: PathBuf::new(),
            dir: reader.get("PLUGINS__DIR").unwrap_or_else(|| "plugins".into()),
            allowlist: reader.get("PLUGINS__ALLOWLIST"),
            start_timeout: reader.seconds("PLUGINS__START_TIMEOUT_SECONDS", 30.0),
            raw_settings: reader.take_nested_under("PLUGINS__"),
        }
    }

    /// The environment variable for one of a plugin's settings.
    pub fn env_variable_name(worker_id: &str, field: &str) -> String {
        format!("CAESAR_PLUGINS__{}", to_env_case(&format!("{worker_id}__{field}")))
    }

    /// One plugin's settings, with the types and defaults of its schema. It is not yet checked against that.
    pub fn settings_of(&self, worker_id: &str, schema: &Value) -> Result<Map<String, Value>, String> {
        let properties = schema["properties"].as_object().cloned().unwrap_or_default();
        let find_property_name =
            |field: &str| properties.keys().find(|name| to_env_case(name) == field).cloned();
        let defaults = properties
            .iter()
            .filter_map(|(name, property)| Some((name.clone(), property.get("default")?.clone())));
        let (mut settings, prefix): (Map<_, _>, _) =
            (defaults.collect(), format!("{}__", to_env_case(worker_id)));
        for (field, raw_value) in self
            .raw_settings
            .iter()
            .filter_map(|(name, raw_value)| Some((name.strip_prefix(&prefix)?, raw_value.expose())))
        {
            let env_variable_name = Self::env_variable_name(worker_id, field);
            let (name, text) =
                match (find_property_name(field), field.strip_suffix("_FILE").and_then(find_property_name)) {
                    (None, Some(name)) => (
                        name,
                        text::read(raw_value.as_ref())
                            .map_err(|error| format!("{env_variable_name} names {error}"))?,
                    ),
                    (name, _) => (name.unwrap_or_else(|| field.to_ascii_lowercase()), raw_value.to_owned()),
                };
            let value = parse_by_schema(text.trim(), &schema["properties"][&name]);
            settings
                .insert(name, value.map_err(|expected| format!("{env_variable_name} must be {expected}"))?);
        }
        let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        match required.find(|name| !settings.contains_key(*name)) {
            Some(missing) => Err(format!("set {}", Self::env_variable_name(worker_id, missing))),
            None => Ok(settings),
        }
    }
}

fn to_env_case(name: &str) -> String {
    name.to_ascii_uppercase().replace('-', "_")
}

fn parse_by_schema(text: &str, schema: &Value) -> Result<Value, String> {
    let parse_json = |expected: &str, has_expected_type: fn(&Value) -> bool| {
        serde_json::from_str(text).ok().filter(has_expected_type).ok_or(expected.to_owned())
    };
    match schema["type"].as_str().or(schema["type"][0].as_str()) {
        Some("integer") => text.parse::<i64>().map(Into::into).map_err(|_| "a whole number".into()),
        Some("number") => parse_json("a number", Value::is_number),
        Some("boolean") => bool::read(text).map(Into::into),
        Some("object") => parse_json("a JSON object", Value::is_object),
        Some("array") => parse_json("", Value::is_array).or_else(|_| {
            Vec::<String>::read(text)?.iter().map(|item| parse_by_schema(item, &schema["items"])).collect()
        }),
        _ => Ok(text.into()),
    }
}

#[derive(Debug, Clone)]
pub struct Bus {
    /// A secret because it may hold a password.
    pub url: Secret,
    pub connect_timeout: Duration,
    pub request_timeout: Duration,
    pub nkey_seed: Option<Secret>,
    /// The name that the connection has in the server's monitoring.
    pub connection_name: Option<String>,
}

impl Bus {
    fn read(reader: &mut Reader) -> Option<Self> {
        let is_enabled = reader.get("BUS__ENABLED").unwrap_or(false);
        let (seed, path) =
            (reader.secret("BUS__AUTH__NKEY_SEED"), reader.get::<PathBuf>("BUS__AUTH__NKEY_SEED_PATH"));
        let has_auth =
            reader.get("BUS__AUTH__ENABLED").unwrap_or(seed.is_some() || path.is_some()) && is_enabled;
        let nkey_seed = match (seed, path) {
            _ if !has_auth => None,
            (Some(seed), _) => Some(seed),
            (None, path) => match text::read(&path.unwrap_or_else(|| "praetor.nkey".into())) {
                Ok(text) => {
                    let seed = text.lines().map(str::trim).find(|line| line.starts_with("SU"));
                    Some(seed.unwrap_or_default().into())
                }
                Err(error) => {
                    reader.reject("BUS__AUTH__NKEY_SEED_PATH", format!("names {error}"));
                    None
                }
            },
        };
        let bus = Self {
            url: reader.secret("BUS__URL").unwrap_or_else(|| "nats://127.0.0.1:4222".into()),
            connect_timeout: reader.seconds("BUS__CONNECT_TIMEOUT", 5.0),
            request_timeout: reader.seconds("BUS__REQUEST_TIMEOUT", 30.0),
            nkey_seed,
            connection_name: reader.get("BUS__AUTH__USER"),
        };
        if is_enabled { Some(bus) } else { None }
    }
}
