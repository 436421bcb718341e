//! Plugins: folders with a manifest and a program that speaks MCP. Each is a process, owned by one actor.

mod actor;
mod checked_plugin;
mod client;
mod discover;
mod hooks;
mod loader;
mod output;
mod process;
mod rejection;
mod running_plugin;
pub mod sandbox;
mod session;

pub use checked_plugin::Plugin;
pub(crate) use discover::IRREPLACEABLE_TOOLS;
pub use discover::{DiscoveredPlugin, built_in_tools, discover, is_reserved_tool};
pub use hooks::PluginHooks;
pub(crate) use loader::PluginLoader;
pub use rejection::{Rejection, RejectionReason};
pub use running_plugin::RunningPlugin;
pub use session::{ToolInfo, list_tools};
