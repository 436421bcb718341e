//! The built-in environments, and those that plugins provide.

mod gridworld;
mod home;
mod plugin;

use std::sync::Arc;

use caesar_gate::{Catalogue, NameTaken};
use caesar_home::Home;
use caesar_legion::plugin::PluginHooks;

use self::gridworld::Gridworld;
use self::home::HomeEnvironment;
use self::plugin::PluginEnvironment;
use crate::{Environment, EnvironmentInfo};

pub fn built_in_environments() -> [EnvironmentInfo; 2] {
    [Gridworld::default().info(), HomeEnvironment(None).info()]
}

#[derive(Clone)]
pub(crate) struct Environments {
    built_in: [Arc<dyn Environment>; 2],
    plugin_hooks: PluginHooks,
}

impl Environments {
    pub(crate) fn new(
        home: Option<Home>,
        plugin_hooks: PluginHooks,
        catalogue: &Catalogue,
    ) -> Result<Self, NameTaken> {
        let gridworld = Gridworld::default();
        gridworld.register_tool(catalogue)?;
        Ok(Self { built_in: [Arc::new(gridworld), Arc::new(HomeEnvironment(home))], plugin_hooks })
    }

    pub(crate) async fn all(&self) -> Vec<Arc<dyn Environment>> {
        let manifests = self.plugin_hooks.manifests(|plugin| plugin.provides.environment).await.into_iter();
        let plugins = manifests
            .map(|manifest| Arc::new(PluginEnvironment { hooks: self.plugin_hooks.clone(), manifest }) as _);
        self.built_in.iter().cloned().chain(plugins).collect()
    }
}
