//! Plugins: folders with a manifest and a program that speaks MCP. Each is a process, owned by one actor.

mod actor;
mod discover;
mod guest;
mod host;
mod output;
mod process;
mod session;

pub(crate) use discover::CORE_TOOLS;
pub use discover::{Found, Plugin, Reason, Rejection, discover};
pub use guest::Guest;
pub(crate) use host::Host;
pub use session::{ToolInfo, list_tools};
