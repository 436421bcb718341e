//! Legion: the workers behind every tool that is not Home Assistant. Each is a supervised actor,
//! whether it is built in, a plugin's process, or a program on another machine.

mod builtin;
pub mod bus;
mod legion;
mod local_workers;
pub mod ntfy;
pub mod plugin;
mod tool;

pub use builtin::{builtins, probe, unknown_worker_warnings};
pub use legion::Legion;
pub use tool::tool_name;

const VERSION: &str = env!("CARGO_PKG_VERSION");
pub use builtin::http_service::HttpService;
pub use builtin::notify::spec_with_channels as notify_spec;
