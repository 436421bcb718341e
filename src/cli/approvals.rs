//! `caesar approvals`: lists, approves and denies the calls that wait for a person.

use caesar_config::Settings;
use caesar_gate::Approval;
use chrono::Utc;
use clap::{Args, Subcommand};
use serde_json::json;

use super::client::Client;
use super::output;

#[derive(Args)]
pub(super) struct Approvals {
    #[command(subcommand)]
    command: Option<Command>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// The calls that are waiting [default]
    List,
    /// Make a call, once
    Approve {
        #[arg(value_parser = parse_approval_id)]
        id: String,
    },
    Deny {
        #[arg(value_parser = parse_approval_id)]
        id: String,
    },
}

fn parse_approval_id(text: &str) -> Result<String, &'static str> {
    let is_id = !text.is_empty() && text.chars().all(|c| c.is_ascii_hexdigit());
    if is_id { Ok(text.to_owned()) } else { Err("expected an id from `caesar approvals`") }
}

impl Approvals {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let client = Client::new(&Settings::load()?);
        let answer: serde_json::Value = match &self.command {
            None | Some(Command::List) => client.get("/v1/approvals").await?,
            Some(Command::Approve { id }) => {
                client.post(&format!("/v1/approvals/{id}/approve"), &json!({})).await?
            }
            Some(Command::Deny { id }) => {
                client.post(&format!("/v1/approvals/{id}/deny"), &json!({})).await?
            }
        };
        match self.command {
            _ if self.json => output::json(&answer),
            Some(Command::Approve { .. }) => print_line!("Approved. The result: {}", answer["result"]),
            Some(Command::Deny { .. }) => print_line!("Denied."),
            None | Some(Command::List) => print_approvals(serde_json::from_value(answer)?),
        }
        Ok(())
    }
}

fn print_approvals(approvals: Vec<Approval>) {
    if approvals.is_empty() {
        return print_line!("Nothing is waiting for approval.");
    }
    let row = |approval: &Approval| {
        let (call, expires_in) =
            (approval.summary(), format!("{} s", (approval.expires_at - Utc::now()).num_seconds()));
        [approval.id.clone(), expires_in, approval.requester(), call]
    };
    output::table(["ID", "EXPIRES IN", "ASKED BY", "CALL"], approvals.iter().map(row));
    for (id, preview) in
        approvals.iter().filter_map(|approval| Some((&approval.id, approval.preview.as_ref()?)))
    {
        print_line!("\n{id}: {}\n{}", preview.title, preview.text());
    }
}
