//! `status`.

use caesar_config::Settings;
use serde::Deserialize;

use super::client::Client;
use super::{Format, output};

#[derive(Deserialize)]
pub(super) struct Actor {
    pub(super) name: String,
    parent: Option<String>,
    pub(super) state: String,
    restarts: u64,
    last_error: Option<String>,
}

impl Actor {
    pub(super) fn complaint(&self) -> String {
        caesar_net::excerpt(self.last_error.as_deref().unwrap_or_default())
    }
}

pub(super) async fn actors(client: &Client) -> anyhow::Result<Vec<Actor>> {
    Ok(serde_json::from_value(client.get("/v1/actors").await?)?)
}

pub(super) async fn run(format: Format) -> anyhow::Result<()> {
    let client = Client::new(&Settings::load()?);
    if format.json {
        output::json(&client.get("/v1/actors").await?);
        return Ok(());
    }
    let actors = actors(&client).await?;
    let parent_of = |child: &&Actor| actors.iter().find(|actor| Some(&actor.name) == child.parent.as_ref());
    let indented =
        |actor| "  ".repeat(std::iter::successors(Some(actor), parent_of).take(16).count() - 1) + &actor.name;
    let row = |actor| [indented(actor), actor.state.clone(), actor.restarts.to_string(), actor.complaint()];
    output::table(["ACTOR", "STATE", "RESTARTS", "LAST ERROR"], actors.iter().map(row));
    if actors.iter().all(|actor| actor.state == "running") && !client.is_well().await? {
        say!(
            "\nIt is degraded: the disk is full, or a file or a plugin was rejected. `caesar check` finds the latter."
        );
    }
    Ok(())
}
