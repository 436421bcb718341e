//! `audit`. It reads the database itself, so it works while the daemon is down.

use std::time::Duration;

use caesar_config::Settings;
use caesar_store::{AuditRow, Query, Reader};
use clap::Args;

use super::{OutputFormat, output};
use crate::row_summary::row_summary;

const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(Args)]
pub(super) struct Audit {
    /// Keep printing rows as they are written. With --json, one object a line
    #[arg(long, short)]
    follow: bool,
    /// How many of the latest rows to show
    #[arg(long, short = 'n', default_value_t = 20)]
    limit: u32,
    /// Only this event type, or this family, such as `tool`. May be repeated
    #[arg(long = "type", value_name = "TYPE")]
    event_types: Vec<String>,
    /// Only the rows of this decision
    #[arg(long, value_name = "ID")]
    decision: Option<String>,
    #[command(flatten)]
    format: OutputFormat,
}

impl Audit {
    pub(super) async fn run(self) -> anyhow::Result<()> {
        let reader = Reader::open(&Settings::load()?.database)?;
        let newest_id = reader.last_id().await?;
        let mut query = Query {
            event_types: self.event_types,
            decision_id: self.decision.map(Into::into),
            limit: self.limit,
            ..Query::default()
        };
        let mut rows = reader.rows(&query).await?;
        if self.format.json && !self.follow {
            output::json(&rows);
            return Ok(());
        }
        if rows.is_empty() && !self.follow {
            eprintln!("caesar: no row matches");
        }
        query = Query { after: Some(newest_id), limit: 1000, ..query };
        loop {
            for row in &rows {
                if self.format.json { output::json(row) } else { print_row(row) }
            }
            if !self.follow {
                return Ok(());
            }
            query.after = query.after.max(rows.last().map(|row| row.id));
            tokio::time::sleep(POLL_INTERVAL).await;
            rows = reader.rows(&query).await?;
        }
    }
}

fn print_row(row: &AuditRow) {
    let event = row.event();
    let mut summary = row_summary(&event);
    if summary.is_empty() {
        summary = caesar_net::excerpt(&row.payload);
    }
    let decision = event.decision_id().map(|id| format!("  [{id}]")).unwrap_or_default();
    print_line!("{:>6}  {:.19}  {:<22} {summary}{decision}", row.id.0, row.ts, row.event_type);
}
