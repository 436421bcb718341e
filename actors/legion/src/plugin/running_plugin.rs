//! A running plugin, as the context routes see it.

use std::time::{Duration, Instant};

use caesar_config::Secret;
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::Plugin;

const REQUESTS_A_MINUTE: u32 = 600;

pub struct RunningPlugin {
    pub id: String,
    /// Those that are not secret.
    pub settings: Map<String, Value>,
    /// Good for one process's lifetime.
    pub(super) token: Secret,
    minute: Mutex<(Instant, u32)>,
}

impl RunningPlugin {
    pub(super) fn new(plugin: &Plugin) -> Self {
        let settings =
            plugin.settings.clone().into_iter().filter(|(field, _)| !plugin.is_secret(field)).collect();
        Self {
            id: plugin.manifest.worker_id.clone(),
            settings,
            token: Secret::random(),
            minute: Mutex::new((Instant::now(), 0)),
        }
    }

    /// Counts a request, and says whether it is within the plugin's share.
    pub fn count_request(&self) -> bool {
        let mut minute = self.minute.lock();
        if minute.0.elapsed() > Duration::from_secs(60) {
            *minute = (Instant::now(), 0);
        }
        minute.1 = minute.1.saturating_add(1);
        minute.1 <= REQUESTS_A_MINUTE
    }
}
