//! `legion.plugins`: keeps the running plugins in step with their folder.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Duration;

use caesar_config::manifest::Manifest;
use caesar_config::settings::Plugins;
use caesar_gate::Owner;
use caesar_supervisors::{Actor, Address, CallError, Child, Context, Fault, Reply, State};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use super::actor::{Launch, PluginActor};
use super::{Guest, Plugin, Rejection, discover};
use crate::legion::Camp;
use crate::roster::Member;
use crate::tool::{Route, tool_name};

/// Starting many processes takes every core of a small box, so boot gets a head start.
const HEAD_START: Duration = Duration::from_millis(25);
const RELOAD_DEADLINE: Duration = Duration::from_secs(50);
const CALLS_AT_ONCE: usize = 8;

type Reload = (Plugins, Reply<Vec<String>>);

#[derive(Clone)]
pub(crate) struct Host {
    pub(super) camp: Camp,
    address: Address<Reload>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    has_loaded: AtomicBool,
    admitted: Mutex<BTreeMap<String, Arc<Plugin>>>,
    rejections: Mutex<Vec<String>>,
    /// Of every plugin that was found, admitted or not.
    manifests: Mutex<Vec<Arc<Manifest>>>,
    guests: Mutex<Vec<Weak<Guest>>>,
}

impl Host {
    pub(crate) fn new(camp: &Camp) -> Self {
        camp.catalogue.set_loading(true);
        Self { camp: camp.clone(), address: Address::new("legion.plugins", 4), shared: Arc::default() }
    }

    pub(crate) fn actor(&self) -> Child {
        Child::actor::<Self>(&self.address, self.clone()).message_deadline(RELOAD_DEADLINE)
    }

    pub(crate) async fn reload(&self, settings: Plugins) -> Result<Vec<String>, CallError> {
        self.address.call(|reply| (settings, reply), RELOAD_DEADLINE).await
    }

    /// Those that never got as far as being started.
    pub(crate) fn rejections(&self) -> Vec<String> {
        self.shared.rejections.lock().clone()
    }

    pub(super) fn manifests(&self) -> Vec<Arc<Manifest>> {
        self.shared.manifests.lock().clone()
    }

    pub(super) fn is_admitted(&self, id: &str) -> bool {
        self.shared.admitted.lock().contains_key(id)
    }

    pub(crate) fn guest(&self, token: &[u8]) -> Option<Arc<Guest>> {
        self.shared.guests.lock().iter().filter_map(Weak::upgrade).find(|guest| guest.token.matches(token))
    }

    /// A new token for a plugin, and the variables that tell it of its context.
    pub(super) fn welcome(&self, plugin: &Plugin) -> (Arc<Guest>, Vec<(String, String)>) {
        let guest = Arc::new(Guest::new(plugin));
        let mut guests = self.shared.guests.lock();
        guests.retain(|guest| guest.strong_count() > 0);
        guests.push(Arc::downgrade(&guest));
        let url = format!("http://{}/plugin", self.camp.settings.server.local_address());
        let variables = vec![
            ("CAESAR_PLUGIN_URL".into(), url),
            ("CAESAR_PLUGIN_TOKEN".into(), guest.token.expose().into()),
        ];
        (guest, if self.camp.store.is_some() { variables } else { Vec::new() })
    }

    pub(super) fn reject(&self, entry_point: &str, Rejection { reason, detail }: &Rejection) {
        tracing::warn!(plugin = entry_point, ?reason, detail, "rejected a plugin");
        self.camp.audit(
            "plugin.load.rejected",
            json!({"entry_point": entry_point, "reason": reason, "detail": detail}),
        );
    }

    async fn synchronise(&self, settings: Plugins) -> Result<(), Fault> {
        let start_timeout = settings.start_timeout;
        let found =
            tokio::task::spawn_blocking(
                move || if settings.enabled { discover(&settings) } else { Vec::new() },
            );
        let (mut wanted, mut rejections) = (BTreeMap::new(), Vec::new());
        let found = found.await.map_err(Fault::error)?;
        *self.shared.manifests.lock() = found.iter().map(|found| Arc::new(found.declared())).collect();
        for found in found {
            match found.verdict {
                Ok(plugin) => _ = wanted.insert(found.entry_point, Arc::new(plugin)),
                Err(rejection) => {
                    self.reject(&found.entry_point, &rejection);
                    rejections.push(format!("{}: {rejection}", found.entry_point));
                }
            }
        }
        *self.shared.rejections.lock() = rejections;

        let admitted = self.shared.admitted.lock().clone();
        for (id, plugin) in admitted {
            if wanted.get(&id) != Some(&plugin) {
                self.dismiss(&id).await;
            } else if let Some(member) = wanted.remove(&id).and(self.camp.roster.get(&id))
                && member.address.state() == State::Quarantined
            {
                let _ = self.camp.supervisor.restart(member.address.name());
            }
        }
        wanted.into_values().for_each(|plugin| self.admit(plugin, start_timeout));
        Ok(())
    }

    fn admit(&self, plugin: Arc<Plugin>, start_timeout: Duration) {
        let (camp, manifest) = (&self.camp, &plugin.manifest);
        let member = Member::new(&manifest.worker_id, &manifest.version, manifest.call_timeout());
        let listed = camp.roster.put(member.clone());
        for capability in &manifest.capabilities {
            let tool = camp.tool(Route::Local(listed.clone()), capability);
            camp.catalogue.reserve(Owner::Local(member.id.clone()), &tool_name(capability), tool);
        }
        self.shared.admitted.lock().insert(member.id.clone(), plugin.clone());
        let child = Child::actor::<PluginActor>(
            &listed.address,
            Launch { host: self.clone(), plugin, member, start_timeout },
        );
        // The handshake has a deadline of its own, which can say more.
        camp.supervisor
            .add(child.start_deadline(start_timeout + Duration::from_secs(5)).concurrency(CALLS_AT_ONCE));
    }

    async fn dismiss(&self, id: &str) {
        let _ = self.camp.supervisor.remove(&format!("legion.{id}")).await;
        self.camp.catalogue.release(&Owner::Local(id.to_owned()), |_| false);
        self.camp.roster.remove(id);
        self.shared.admitted.lock().remove(id);
    }
}

impl Actor for Host {
    type Args = Self;
    type Message = Reload;

    async fn start(host: Self, _: &mut Context<Self>) -> Result<Self, Fault> {
        let settings = &host.camp.settings.legion.plugins;
        if !host.shared.has_loaded.load(Relaxed)
            && (settings.dir.exists() || !settings.import_roots.is_empty())
        {
            sleep(HEAD_START).await;
            host.synchronise(settings.clone()).await?;
        }
        host.shared.has_loaded.store(true, Relaxed);
        host.camp.catalogue.set_loading(false);
        Ok(host)
    }

    async fn handle(&mut self, (settings, reply): Reload, _: &mut Context<Self>) -> Result<(), Fault> {
        self.synchronise(settings).await?;
        let _ = reply.send(self.rejections());
        Ok(())
    }
}
