//! `triggers.ha_events`: keeps Home Assistant subscribed to the events and triggers that the engine wants,
//! across reconnections.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use caesar_automation::Subscription;
use caesar_gate::ToolErrorKind;
use caesar_home::{Home, SubscriptionId};
use caesar_supervisors::{Child, Fault, Heartbeat};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep_until};

/// A trigger may have been refused only because its integration had not loaded.
const RETRY_INTERVAL: Duration = Duration::from_secs(30);

/// What the runner and this driver tell each other.
#[derive(Clone, Default)]
pub(crate) struct Subscriptions {
    /// `None` until the runner has started.
    pub(crate) wanted: watch::Sender<Option<HashSet<Subscription>>>,
    /// Each that Home Assistant has taken, or why it refused.
    pub(crate) results: watch::Sender<HashMap<Subscription, Result<(), String>>>,
    /// It outlives a restart of the driver, because the subscriptions do.
    active: Arc<Mutex<ActiveSubscriptions>>,
}

#[derive(Default)]
struct ActiveSubscriptions {
    /// The connection that they were made on.
    connection: Option<u64>,
    /// The id is `None` for events that the link follows anyway, which need no unsubscribing.
    ids: HashMap<Subscription, Option<SubscriptionId>>,
}

impl Subscriptions {
    pub(crate) fn child(&self, home: Home) -> Child {
        Child::task("triggers.ha_events", (self.clone(), home), async |(subscriptions, home), heartbeat| {
            subscriptions.run(&home, &heartbeat).await
        })
    }

    async fn run(&self, home: &Home, heartbeat: &Heartbeat) -> Result<(), Fault> {
        let (mut wanted, mut connection) = (self.wanted.subscribe(), home.watch_connection_number());
        heartbeat.wait(wanted.wait_for(Option::is_some)).await.map(drop).map_err(Fault::error)?;
        heartbeat.ready();
        let (mut active, mut retry_at) = (self.active.lock().await, Instant::now());
        loop {
            let current_connection = *connection.borrow_and_update();
            if active.connection != current_connection {
                *active = ActiveSubscriptions { connection: current_connection, ids: HashMap::new() };
                self.results.send_replace(HashMap::new());
            }
            let now_wanted = wanted.borrow_and_update().clone().unwrap_or_default();
            let should_retry_refused = retry_at <= Instant::now();
            if should_retry_refused {
                retry_at = Instant::now() + RETRY_INTERVAL;
            }
            if current_connection.is_some() {
                heartbeat.wait(self.update(home, &mut active, &now_wanted, should_retry_refused)).await;
            }
            tokio::select! {
                changed = heartbeat.wait(wanted.changed()) => changed.map_err(Fault::error)?,
                changed = connection.changed() => changed.map_err(Fault::error)?,
                () = sleep_until(retry_at) => {}
            }
        }
    }

    /// One that was refused is tried again only if `should_retry_refused`.
    async fn update(
        &self,
        home: &Home,
        active: &mut ActiveSubscriptions,
        wanted: &HashSet<Subscription>,
        should_retry_refused: bool,
    ) {
        home.until_link_takes_commands().await;
        self.results.send_if_modified(|results| {
            results.extract_if(|subscription, _| !wanted.contains(subscription)).count() > 0
        });
        let unwanted: Vec<_> = active
            .ids
            .extract_if(|subscription, _| !wanted.contains(subscription))
            .filter_map(|(_, id)| id)
            .collect();
        for id in unwanted {
            home.unsubscribe(id).await;
        }
        for subscription in wanted {
            if active.ids.contains_key(subscription)
                || (!should_retry_refused && self.results.borrow().contains_key(subscription))
            {
                continue;
            }
            let result = match home.subscribe(subscription).await {
                // It must not be counted among those of a connection that has ended meanwhile.
                _ if *home.watch_connection_number().borrow() != active.connection => return,
                Ok(id) => {
                    active.ids.insert(subscription.clone(), id);
                    Ok(())
                }
                Err(error)
                    if matches!(error.kind, ToolErrorKind::Offline | ToolErrorKind::OutcomeUnknown) =>
                {
                    return;
                }
                Err(error) if error.message.contains("Unauthorized") => {
                    Err(format!("{error}; this trigger needs an administrator's token in CAESAR_HA__TOKEN"))
                }
                Err(error) => Err(error.message),
            };
            let has_changed = self.results.send_if_modified(|results| {
                results.insert(subscription.clone(), result.clone()).as_ref() != Some(&result)
            });
            if let (true, Err(error)) = (has_changed, result) {
                tracing::warn!(error, "Home Assistant will not watch a trigger");
            }
        }
    }
}
