//! A running plugin, as the `/plugin` HTTP routes see it.

use std::time::{Duration, Instant};

use caesar_config::Secret;
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::Plugin;

const MAX_REQUESTS_PER_MINUTE: u32 = 600;

pub struct RunningPlugin {
    pub id: String,
    /// The plugin's settings, without the secret ones.
    pub settings: Map<String, Value>,
    /// Valid until the plugin's process ends.
    pub(super) token: Secret,
    /// When the current minute began, and how many requests it has had.
    rate_window: Mutex<(Instant, u32)>,
}

impl RunningPlugin {
    pub(super) fn new(plugin: &Plugin) -> Self {
        let settings =
            plugin.settings.clone().into_iter().filter(|(field, _)| !plugin.is_secret(field)).collect();
        Self {
            id: plugin.manifest.worker_id.clone(),
            settings,
            token: Secret::random(),
            rate_window: Mutex::new((Instant::now(), 0)),
        }
    }

    /// Counts a request, and says whether it is within the plugin's rate limit.
    pub fn check_rate_limit(&self) -> bool {
        let mut rate_window = self.rate_window.lock();
        if rate_window.0.elapsed() > Duration::from_secs(60) {
            *rate_window = (Instant::now(), 0);
        }
        rate_window.1 = rate_window.1.saturating_add(1);
        rate_window.1 <= MAX_REQUESTS_PER_MINUTE
    }
}
