//! Puts workers under the `legion` supervisor and their tools in the catalogue.

use std::sync::Arc;

use caesar_config::Settings;
use caesar_gate::{Catalogue, NameTaken};
use caesar_supervisors::Supervisor;

use crate::builtin;
use crate::worker::WorkerHandle;

#[derive(Clone)]
pub struct Legion {
    supervisor: Supervisor,
}

impl Legion {
    pub fn new(settings: &Arc<Settings>, catalogue: &Catalogue) -> Result<Self, NameTaken> {
        let supervisor = Supervisor::new("legion");
        for builtin in builtin::enabled(settings) {
            let settings = settings.clone();
            let (handle, child) = WorkerHandle::new(builtin.id, Arc::new(move || (builtin.build)(&settings)));
            catalogue.register((builtin.spec)(), handle)?;
            supervisor.add(child);
        }
        Ok(Self { supervisor })
    }

    pub fn supervisor(&self) -> Supervisor {
        self.supervisor.clone()
    }

    pub fn workers(&self) -> usize {
        self.supervisor.snapshot().len() - 1
    }
}
