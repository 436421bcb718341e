//! Plugins: folders with a manifest and a program that speaks MCP. Each is a process, owned by one actor.

mod actor;
mod discover;
mod guest;
mod host;
mod output;
mod prepared;
mod process;
mod rejection;
mod roles;
mod session;

pub(crate) use discover::CORE_TOOLS;
pub use discover::{Found, built_in_tools, discover, is_built_in_tool};
pub use guest::Guest;
pub(crate) use host::Host;
pub use prepared::Plugin;
pub use rejection::{Reason, Rejection};
pub use roles::Roles;
pub use session::{ToolInfo, list_tools};
