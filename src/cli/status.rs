//! `caesar status`: prints the running daemon's supervision tree and remote workers.

use caesar_config::Settings;
use caesar_supervisors::State;

use super::client::Client;
use super::{OutputFormat, output};
use crate::http::actors::ActorStatus;

pub(super) fn last_error(actor: &ActorStatus) -> String {
    caesar_net::excerpt(actor.last_error.as_deref().unwrap_or_default())
}

pub(super) async fn run(format: OutputFormat) -> anyhow::Result<()> {
    let settings = Settings::load()?;
    let client = Client::new(&settings);
    let actors: Vec<ActorStatus> = client.get("/v1/actors").await?;
    if format.json {
        output::json(&actors);
        return Ok(());
    }
    let parent_of =
        |child: &&ActorStatus| actors.iter().find(|actor| Some(&actor.name) == child.parent.as_ref());
    let indented =
        |actor| "  ".repeat(std::iter::successors(Some(actor), parent_of).take(16).count() - 1) + &actor.name;
    let row =
        |actor| [indented(actor), actor.state.to_string(), actor.restarts.to_string(), last_error(actor)];
    output::table(["ACTOR", "STATE", "RESTARTS", "LAST ERROR"], actors.iter().map(row));
    let remote = client.remote_workers(&settings).await;
    if !remote.is_empty() {
        print_line!("");
        let rows =
            remote.into_iter().map(|worker| [worker.worker_id, worker.version, worker.tools.join(", ")]);
        output::table(["REMOTE WORKER", "VERSION", "TOOLS"], rows);
    }
    let health = client.health().await?;
    if actors.iter().all(|actor| actor.state == State::Running) && !health.is_ok() {
        print_line!("\nIt is degraded: {}.", health.causes.join("; "));
    }
    Ok(())
}
