//! Limits how fast one person's messages are taken.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

const WINDOW: Duration = Duration::from_secs(60);
const MAX_MESSAGES_PER_WINDOW: u32 = 30;

/// Only callers from the settings get an entry, so it cannot grow.
#[derive(Default)]
pub(crate) struct RateLimiter(Mutex<HashMap<String, Window>>);

struct Window {
    started_at: Instant,
    message_count: u32,
    has_warned: bool,
}

impl RateLimiter {
    /// Counts a message, and gives whether it is within the limit.
    pub(crate) fn admit(&self, person: &str) -> bool {
        self.with_window(person, |window| {
            window.message_count += 1;
            window.message_count <= MAX_MESSAGES_PER_WINDOW
        })
    }

    /// True once in each window.
    pub(crate) fn should_warn(&self, person: &str) -> bool {
        self.with_window(person, |window| !std::mem::replace(&mut window.has_warned, true))
    }

    fn with_window(&self, person: &str, update: impl FnOnce(&mut Window) -> bool) -> bool {
        let mut windows = self.0.lock();
        windows.retain(|_, window| window.started_at.elapsed() < WINDOW);
        update(windows.entry(person.to_owned()).or_insert(Window {
            started_at: Instant::now(),
            message_count: 0,
            has_warned: false,
        }))
    }
}
