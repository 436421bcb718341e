//! `status`.

use caesar_config::Settings;
use serde::Deserialize;

use super::client::Client;
use super::{Format, output};

#[derive(Deserialize)]
struct Actor {
    name: String,
    parent: Option<String>,
    state: String,
    restarts: u64,
    last_error: Option<String>,
}

pub(super) async fn run(format: Format) -> anyhow::Result<()> {
    let tree = Client::new(&Settings::load()?).get("/v1/actors").await?;
    if format.json {
        output::json(&tree);
        return Ok(());
    }
    let actors: Vec<Actor> = serde_json::from_value(tree)?;
    let parent_of = |child: &&Actor| actors.iter().find(|actor| Some(&actor.name) == child.parent.as_ref());
    let indented =
        |actor| "  ".repeat(std::iter::successors(Some(actor), parent_of).take(16).count() - 1) + &actor.name;
    let row = |actor| {
        let &Actor { ref state, restarts, ref last_error, .. } = actor;
        [
            indented(actor),
            state.clone(),
            restarts.to_string(),
            caesar_net::excerpt(last_error.as_deref().unwrap_or_default()),
        ]
    };
    output::table(["ACTOR", "STATE", "RESTARTS", "LAST ERROR"], actors.iter().map(row));
    Ok(())
}
