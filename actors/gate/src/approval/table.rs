//! The `approvals` table. Each change of state is one transaction with its audit row, so none can race.

use caesar_config::Secret;
use caesar_store::{AuditId, Change, Entry, Reader, StoreError, Tx};
use chrono::{DateTime, TimeDelta, Utc};
use serde_json::json;
use uuid::Uuid;

use super::{Approval, ApprovalError, Held};

/// More than a person would read. A flood must not bury the one that matters.
const MAX_PENDING: i64 = 20;
const SETTLED_MEMORY: TimeDelta = TimeDelta::days(7);

pub(super) struct Pending {
    pub(super) approval: Approval,
    pub(super) secret: String,
    pub(super) is_announced: bool,
}

/// Those whose time is up, too.
pub(super) async fn pending(reader: &Reader) -> Result<Vec<Pending>, StoreError> {
    let rows = sqlx::query_as::<_, (String, i64, String, String, bool)>(
        "SELECT id, expires_at, request, secret, is_announced FROM approvals
         WHERE state = 'pending' ORDER BY rowid",
    );
    let read = |(id, expires_at, request, secret, is_announced): (_, _, String, _, _)| {
        let (expires_at, held) =
            (DateTime::from_timestamp_millis(expires_at)?, serde_json::from_str(&request).ok()?);
        Some(Pending { approval: Approval::new(id, expires_at, held), secret, is_announced })
    };
    Ok(rows.fetch_all(reader.pool()).await?.into_iter().filter_map(read).collect())
}

pub(super) async fn secret(reader: &Reader, id: &str) -> Result<Option<String>, StoreError> {
    Ok(sqlx::query_scalar("SELECT secret FROM approvals WHERE id = ?")
        .bind(id)
        .fetch_optional(reader.pool())
        .await?)
}

/// Gives the approval's id and the row's, or `None` if too many are waiting.
pub(crate) struct Ask {
    pub(crate) held: Held,
    pub(crate) expires_at: DateTime<Utc>,
    /// The payload of `approval.requested`.
    pub(crate) row: serde_json::Value,
}

impl Change for Ask {
    type Output = Option<(String, AuditId)>;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<Self::Output> {
        let Held { tool, resolved, origin, .. } = &self.held;
        let (subject, now) = (json!([tool, resolved, origin.audience().0]).to_string(), Utc::now());
        let waiting = sqlx::query_as::<_, (Option<String>, i64)>(
            "DELETE FROM approvals WHERE state != 'pending' AND expires_at < ?;
             SELECT min(id) FILTER (WHERE subject = ?), count(*) FROM approvals
              WHERE state = 'pending' AND expires_at > ?",
        );
        let waiting = waiting
            .bind((now - SETTLED_MEMORY).timestamp_millis())
            .bind(&subject)
            .bind(now.timestamp_millis());
        let id = match waiting.fetch_one(&mut *tx.db).await? {
            // A model that asks twice, or a run that is repeated after a crash, is one question.
            (Some(same), _) => same,
            (None, MAX_PENDING..) => return Ok(None),
            (None, _) => {
                let (id, secret) = (format!("{:.12}", Uuid::new_v4().simple().to_string()), Secret::random());
                let insert = sqlx::query(
                    "INSERT INTO approvals (id, expires_at, secret, subject, request) VALUES (?, ?, ?, ?, ?)",
                );
                let insert = insert
                    .bind(&id)
                    .bind(self.expires_at.timestamp_millis())
                    .bind(secret.expose())
                    .bind(&subject);
                insert.bind(json!(self.held).to_string()).execute(&mut *tx.db).await?;
                id
            }
        };
        let mut row = self.row.clone();
        row["approval_id"] = id.as_str().into();
        Ok(Some((id, tx.audit(&Entry::new("approval.requested", row)).await?)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Approved,
    Denied,
    Expired,
}

pub(super) struct Settle {
    pub(super) id: String,
    pub(super) state: State,
    pub(super) by: &'static str,
}

impl Change for Settle {
    type Output = Result<Held, ApprovalError>;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<Self::Output> {
        let row = sqlx::query_as::<_, (String, i64, String)>(
            "SELECT state, expires_at, request FROM approvals WHERE id = ?",
        );
        let (expires_at, request) = match row.bind(&self.id).fetch_optional(&mut *tx.db).await? {
            None => return Ok(Err(ApprovalError::Unknown)),
            Some((state, ..)) if state != "pending" => return Ok(Err(ApprovalError::Settled(state))),
            Some((_, expires_at, request)) => (expires_at, request),
        };
        let held: Held = serde_json::from_str(&request).map_err(|error| sqlx::Error::Decode(error.into()))?;
        let state = if expires_at <= Utc::now().timestamp_millis() { State::Expired } else { self.state };
        let name = match state {
            State::Approved => "approved",
            State::Denied => "denied",
            State::Expired => "expired",
        };
        let update = sqlx::query("UPDATE approvals SET state = ?, subject = '', request = '' WHERE id = ?");
        update.bind(name).bind(&self.id).execute(&mut *tx.db).await?;

        let Approval { id, decision_id, tool, input, .. } =
            Approval::new(self.id.clone(), Utc::now(), held.clone());
        let by = (state != State::Expired).then_some(self.by);
        let row =
            json!({"approval_id": id, "decision_id": decision_id, "tool": tool, "input": input, "by": by});
        tx.audit(&Entry::new(format!("approval.{name}"), row)).await?;
        Ok(if state == self.state { Ok(held) } else { Err(ApprovalError::Settled(name.into())) })
    }
}

pub(super) struct MarkAnnounced {
    pub(super) id: String,
    pub(super) is_announced: bool,
}

impl Change for MarkAnnounced {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        sqlx::query("UPDATE approvals SET is_announced = ? WHERE id = ?")
            .bind(self.is_announced)
            .bind(&self.id)
            .execute(&mut *tx.db)
            .await
            .map(drop)
    }
}
