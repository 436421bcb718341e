//! Puts workers under the `legion` supervisor and their tools in the catalogue.

use std::sync::Arc;
use std::time::Duration;

use caesar_config::Settings;
use caesar_config::settings::{Bus, Plugins};
use caesar_gate::{Catalogue, Owner, ToolSpec};
use caesar_store::{Entry, Store};
use caesar_supervisors::{CallError, Child, Supervisor};
use serde_json::Value;

use crate::bus::{Registry, Relay};
use crate::plugin::{Guest, Host, Roles};
use crate::roster::{Member, Offer, Roster};
use crate::tool::{Route, WorkerTool};
use crate::worker::{BuiltinActor, Factory, Worker};
use crate::{VERSION, builtin};

/// Beyond any built-in's own timeout, so that the worker is the one to explain a delay.
const BUILTIN_TIMEOUT: Duration = Duration::from_secs(120);

/// What every kind of worker needs.
#[derive(Clone)]
pub(crate) struct Camp {
    pub(crate) settings: Arc<Settings>,
    pub(crate) supervisor: Supervisor,
    pub(crate) catalogue: Catalogue,
    pub(crate) roster: Roster,
    /// A machine that only hosts workers has none.
    pub(crate) store: Option<Store>,
}

impl Camp {
    pub(crate) fn audit(&self, event_type: &'static str, payload: Value) {
        self.store.iter().for_each(|store| store.note(Entry::new(event_type, payload.clone())));
    }

    pub(crate) fn tool(&self, route: Route, capability: &str) -> WorkerTool {
        WorkerTool { route, capability: capability.to_owned(), settings: self.settings.clone() }
    }

    fn start_builtin(&self, id: &str, offer: Offer, factory: Factory) {
        let member = Member { offers: vec![offer], ..Member::new(id, VERSION, BUILTIN_TIMEOUT) };
        self.supervisor.add(Child::actor::<BuiltinActor>(&member.address, factory));
        self.enlist(member);
    }

    /// A local worker displaces a remote one that has the same tool.
    pub(crate) fn enlist(&self, member: Member) {
        let member = self.roster.put(member);
        for Offer { capability, spec } in &member.offers {
            self.catalogue.put(
                Owner::Local(member.id.clone()),
                spec.clone(),
                self.tool(Route::Local(member.clone()), capability),
            );
        }
    }
}

#[derive(Clone)]
pub struct Legion {
    camp: Camp,
    plugins: Host,
    remote: Option<Registry>,
}

impl Legion {
    /// Praetor's own workers, and those that join over the bus.
    pub fn new(settings: &Arc<Settings>, catalogue: &Catalogue, store: &Store) -> Self {
        let mut legion = Self::local(settings, catalogue.clone(), Some(store.clone()));
        legion.remote = settings.legion.bus.as_ref().map(|bus| Registry::new(&legion.camp, store, bus));
        legion.remote.iter().for_each(|registry| legion.camp.supervisor.add(registry.actor()));
        legion
    }

    /// This machine's workers, offered over the bus to a Praetor elsewhere. The relay is to start after them.
    pub fn outpost(settings: &Arc<Settings>, bus: &Bus) -> (Self, Child) {
        let legion = Self::local(settings, Catalogue::default(), None);
        let relay = Relay::actor(&legion.camp.roster, bus);
        (legion, relay)
    }

    fn local(settings: &Arc<Settings>, catalogue: Catalogue, store: Option<Store>) -> Self {
        let camp = Camp {
            settings: settings.clone(),
            supervisor: Supervisor::new("legion"),
            catalogue,
            roster: Roster::default(),
            store,
        };
        for builtin in builtin::enabled(settings) {
            let settings = settings.clone();
            camp.start_builtin(builtin.id, builtin.offer(), Arc::new(move || (builtin.build)(&settings)));
        }
        let plugins = Host::new(&camp);
        camp.supervisor.add(plugins.actor());
        Self { camp, plugins, remote: None }
    }

    /// Runs a built-in that belongs to another subsystem, unless the operator's list leaves it out.
    pub fn host(&self, worker_id: &str, spec: ToolSpec, worker: impl Worker) {
        let worker: Arc<dyn Worker> = Arc::new(worker);
        if self.camp.settings.legion.runs(worker_id) {
            let offer = Offer { capability: spec.name.clone(), spec: Arc::new(spec) };
            self.camp.start_builtin(worker_id, offer, Arc::new(move || Ok(worker.clone())));
        }
    }

    pub fn supervisor(&self) -> Supervisor {
        self.camp.supervisor.clone()
    }

    /// Local and remote.
    pub fn workers(&self) -> usize {
        self.camp.roster.members().len() + self.remote.as_ref().map_or(0, Registry::len)
    }

    /// Starts, restarts and stops plugins to match their folder. Gives those that were rejected, and why.
    pub async fn reload_plugins(&self, settings: Plugins) -> Result<Vec<String>, CallError> {
        self.plugins.reload(settings).await
    }

    /// Those that never got as far as being started, each as `name: reason: detail`.
    pub fn rejected_plugins(&self) -> Vec<String> {
        self.plugins.rejections()
    }

    pub fn roles(&self) -> Roles {
        Roles(self.plugins.clone())
    }

    /// The running plugin that was given this token.
    pub fn plugin_with_token(&self, token: &[u8]) -> Option<Arc<Guest>> {
        self.plugins.guest(token)
    }
}
