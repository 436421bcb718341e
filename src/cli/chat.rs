//! `chat`.

use std::io::{IsTerminal, stdin};

use caesar_config::Settings;
use clap::Args;
use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::client::Client;
use super::{Format, output};

#[derive(Args)]
pub(super) struct Chat {
    /// What to say. With none, each line of standard input is a turn of one conversation
    text: Vec<String>,
    /// Continue the conversation of this name, or begin it [default: a new one]
    #[arg(long, value_name = "NAME")]
    session: Option<String>,
    /// Another model of the same provider
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Chat {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let client = Client::new(&Settings::load()?);
        let session =
            self.session.clone().unwrap_or_else(|| format!("cli-{}", uuid::Uuid::new_v4().simple()));
        if !self.text.is_empty() {
            return self.turn(&client, &session, &self.text.join(" ")).await;
        }
        let is_person = stdin().is_terminal();
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        loop {
            if is_person {
                eprint!("> ");
            }
            let Some(line) = lines.next_line().await? else { return Ok(()) };
            if !line.trim().is_empty() {
                match self.turn(&client, &session, &line).await {
                    Err(error) if is_person => eprintln!("caesar: {error:#}"),
                    outcome => outcome?,
                }
            }
        }
    }

    async fn turn(&self, client: &Client, session: &str, text: &str) -> anyhow::Result<()> {
        let messages = json!([{"role": "user", "content": text}]);
        let answer = client
            .post("/v1/chat", &json!({"messages": messages, "model": self.model, "session_id": session}))
            .await?;
        match self.format.json {
            true => output::json(&answer),
            false => say!("{}", answer["message"]["content"].as_str().unwrap_or_default()),
        }
        Ok(())
    }
}
