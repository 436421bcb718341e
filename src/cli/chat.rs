//! `chat`.

use std::io::{IsTerminal, stdin};

use caesar_config::Settings;
use clap::Args;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::client::Client;
use super::{Format, output};

/// Questions and answers that a conversation carries along.
const REMEMBERED_MESSAGES: usize = 20;

#[derive(Args)]
pub(super) struct Chat {
    /// What to say. With none, each line of standard input is a turn of one conversation
    text: Vec<String>,
    /// Another model of the same provider
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    format: Format,
}

impl Chat {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let client = Client::new(&Settings::load()?);
        let mut history = Vec::new();
        if !self.text.is_empty() {
            return self.turn(&client, &mut history, &self.text.join(" ")).await;
        }
        let is_person = stdin().is_terminal();
        let mut lines = BufReader::new(tokio::io::stdin()).lines();
        loop {
            if is_person {
                eprint!("> ");
            }
            let Some(line) = lines.next_line().await? else { return Ok(()) };
            if !line.trim().is_empty() {
                match self.turn(&client, &mut history, &line).await {
                    Err(error) if is_person => eprintln!("caesar: {error:#}"),
                    outcome => outcome?,
                }
            }
        }
    }

    async fn turn(&self, client: &Client, history: &mut Vec<Value>, text: &str) -> anyhow::Result<()> {
        let mut messages = history[history.len().saturating_sub(REMEMBERED_MESSAGES)..].to_vec();
        messages.push(json!({"role": "user", "content": text}));
        let answer = client.post("/v1/chat", &json!({"messages": messages, "model": self.model})).await?;
        match self.format.json {
            true => output::json(&answer),
            false => say!("{}", answer["message"]["content"].as_str().unwrap_or_default()),
        }
        messages.push(answer["message"].clone());
        *history = messages;
        Ok(())
    }
}
