//! Where Home Assistant is.

use std::path::PathBuf;
use std::time::Duration;

use super::reader::Reader;
use crate::{Endpoint, Secret};

#[derive(Debug, Clone)]
pub struct HomeAssistant {
    pub url: Endpoint,
    /// Without a token, the actor that connects to Home Assistant is parked.
    pub token: Option<Secret>,
    /// How long Home Assistant has to answer one command.
    pub timeout: Duration,
    pub verify_ssl: bool,
}

#[derive(Debug, Clone)]
pub struct Reflex {
    pub enabled: bool,
    /// A language file to use in place of the built-in English.
    pub language_path: Option<PathBuf>,
}

impl Reflex {
    pub(super) fn read(reader: &mut Reader) -> Self {
        Self {
            enabled: reader.get("REFLEX__ENABLED").unwrap_or(true),
            language_path: reader.get("REFLEX__LANGUAGE_PATH"),
        }
    }
}

impl HomeAssistant {
    pub(super) fn read(reader: &mut Reader) -> Option<Self> {
        let url = reader.get::<Endpoint>("HA__URL");
        let token = reader.secret("HA__TOKEN");
        let timeout = reader.seconds("HA__TIMEOUT_SECONDS", 10.0);
        let verify_ssl = reader.get("HA__VERIFY_SSL").unwrap_or(true);
        if token.is_some() && !reader.is_set("HA__URL") {
            reader.warn("HA__TOKEN", "has no effect until CAESAR_HA__URL is set");
        }
        Some(Self { url: url?.without_suffix("/api"), token, timeout, verify_ssl })
    }
}
