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
    let width = actors.iter().map(|actor| indented(actor).len()).max().unwrap_or(0);
    say!("{:width$}  {:11}  RESTARTS  LAST ERROR", "ACTOR", "STATE");
    for actor in &actors {
        let error = caesar_net::excerpt(actor.last_error.as_deref().unwrap_or_default());
        say!(
            "{}",
            format!("{:width$}  {:11}  {:8}  {error}", indented(actor), actor.state, actor.restarts)
                .trim_end()
        );
    }
    Ok(())
}
