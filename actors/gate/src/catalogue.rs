//! The tools that exist right now. Policy cannot tell where one came from.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::{CALL_SERVICE, Tool, ToolSpec};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is already a tool named {0}")]
pub struct NameTaken(pub String);

pub struct Registered {
    pub spec: Arc<ToolSpec>,
    pub(crate) tool: Arc<dyn Tool>,
}

#[derive(Clone, Default)]
pub struct Catalogue(Arc<RwLock<BTreeMap<String, Arc<Registered>>>>);

impl Catalogue {
    pub fn register(&self, spec: ToolSpec, tool: impl Tool) -> Result<(), NameTaken> {
        match self.0.write().entry(spec.name.clone()) {
            Entry::Vacant(place) if spec.name != CALL_SERVICE => {
                place.insert(Arc::new(Registered { spec: Arc::new(spec), tool: Arc::new(tool) }));
                Ok(())
            }
            _ => Err(NameTaken(spec.name)),
        }
    }

    pub fn get(&self, name: &str) -> Option<Arc<Registered>> {
        self.0.read().get(name).cloned()
    }

    /// In order of name, so that prompts stay the same from turn to turn.
    pub fn specs(&self) -> Vec<Arc<ToolSpec>> {
        self.0.read().values().map(|registered| registered.spec.clone()).collect()
    }
}
