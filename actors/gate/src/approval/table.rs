//! The `approvals` table. Each change of state is one transaction with its audit row, so none can race.

use caesar_config::Secret;
use caesar_store::{Change, Reader, StoreError, Tx};
use caesar_types::event::{AnsweredVia, ApprovalRequested, ApprovalSettled};
use caesar_types::{AuditId, Event, to_json};
use chrono::{DateTime, TimeDelta, Utc};
use sqlx::SqliteExecutor;
use uuid::Uuid;

use super::{Approval, ApprovalError, PendingApproval, StoredCall};
use crate::Origin;

/// The most approvals pending for the owner's own requests. All others share a second limit of this size.
const MAX_PENDING_PER_QUOTA: usize = 20;
const MAX_PENDING_PER_NAMED_CALLER: usize = 5;
const SETTLED_RETENTION: TimeDelta = TimeDelta::days(7);

pub(super) async fn pending(reader: &Reader) -> Result<Vec<PendingApproval>, StoreError> {
    let rows = sqlx::query_as::<_, (String, i64, String, String, bool)>(
        "SELECT id, expires_at, request, secret, is_announced FROM approvals
         WHERE state = 'pending' ORDER BY rowid",
    );
    let parse_row = |(id, expires_at, request, approval_secret, is_announced): (_, _, String, String, _)| {
        let approval = Approval::new(
            id,
            DateTime::from_timestamp_millis(expires_at)?,
            serde_json::from_str(&request).ok()?,
        );
        Some(PendingApproval { approval, approval_secret: approval_secret.as_str().into(), is_announced })
    };
    Ok(rows.fetch_all(reader.pool()).await?.into_iter().filter_map(parse_row).collect())
}

pub(super) async fn pending_call(reader: &Reader, id: &str) -> Result<StoredCall, ApprovalError> {
    Ok(find_pending(reader.pool(), id).await.map_err(StoreError::from)??.0)
}

/// The call, and when it expires in milliseconds since 1970.
async fn find_pending(
    db: impl SqliteExecutor<'_>,
    id: &str,
) -> sqlx::Result<Result<(StoredCall, i64), ApprovalError>> {
    let row = sqlx::query_as::<_, (String, i64, String)>(
        "SELECT state, expires_at, request FROM approvals WHERE id = ?",
    );
    Ok(match row.bind(id).fetch_optional(db).await? {
        None => Err(ApprovalError::NoSuchApproval),
        Some((state, ..)) if state != "pending" => Err(ApprovalError::Settled(state)),
        Some((_, expires_at, request)) => Ok((
            serde_json::from_str(&request).map_err(|error| sqlx::Error::Decode(error.into()))?,
            expires_at,
        )),
    })
}

pub(super) async fn approval_secret(reader: &Reader, id: &str) -> Result<Option<Secret>, StoreError> {
    let approval_secret = sqlx::query_scalar::<_, String>("SELECT secret FROM approvals WHERE id = ?");
    Ok(approval_secret.bind(id).fetch_optional(reader.pool()).await?.as_deref().map(Secret::from))
}

/// Stores a pending approval. Returns its id and its audit row's, or `None` if too many are pending.
pub(crate) struct RequestApproval {
    pub(crate) call: StoredCall,
    pub(crate) expires_at: DateTime<Utc>,
    /// Its `approval_id` is filled in here.
    pub(crate) row: ApprovalRequested,
}

impl Change for RequestApproval {
    type Output = Option<(String, AuditId)>;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<Self::Output> {
        let StoredCall { tool, resolved_input: resolved, origin, .. } = &self.call;
        let requester_key = if origin.is_automation_step {
            origin.decision_id.to_string()
        } else {
            origin.audience().to_string()
        };
        let (dedup_key, now) = (to_json((tool, resolved, requester_key)).to_string(), Utc::now());
        let pending_rows = sqlx::query_as::<_, (String, String, String)>(
            "DELETE FROM approvals WHERE state != 'pending' AND expires_at < ?;
             SELECT id, subject, request FROM approvals WHERE state = 'pending' AND expires_at > ?",
        );
        let pending_rows =
            pending_rows.bind((now - SETTLED_RETENTION).timestamp_millis()).bind(now.timestamp_millis());
        let pending_rows = pending_rows.fetch_all(&mut *tx.db).await?;

        // A model that asks twice, or a run that is repeated after a crash, reuses the approval.
        let approval_id =
            if let Some((existing_id, ..)) = pending_rows.iter().find(|(_, key, _)| *key == dedup_key) {
                existing_id.clone()
            } else {
                let calls = pending_rows
                    .iter()
                    .filter_map(|(.., request)| serde_json::from_str::<StoredCall>(request).ok());
                if !is_within_quota(origin, &calls.map(|call| call.origin).collect::<Vec<_>>()) {
                    return Ok(None);
                }
                let (id, approval_secret) =
                    (format!("{:.12}", Uuid::new_v4().simple().to_string()), Secret::random());
                sqlx::query(
                    "INSERT INTO approvals (id, expires_at, secret, subject, request) VALUES (?, ?, ?, ?, ?)",
                )
                .bind(&id)
                .bind(self.expires_at.timestamp_millis())
                .bind(approval_secret.expose())
                .bind(&dedup_key)
                .bind(to_json(&self.call).to_string())
                .execute(&mut *tx.db)
                .await?;
                id
            };
        let row = ApprovalRequested { approval_id: approval_id.clone(), ..self.row.clone() };
        Ok(Some((approval_id, tx.audit(Event::ApprovalRequested(row)).await?)))
    }
}

/// Whether `origin` may add a pending approval. The owner's attended requests have a quota of their own.
/// All other requests share a second quota, of which named callers together may use half.
fn is_within_quota(origin: &Origin, pending_origins: &[Origin]) -> bool {
    let count =
        |belongs: &dyn Fn(&Origin) -> bool| pending_origins.iter().filter(|other| belongs(other)).count();
    let is_attended_owner =
        |origin: &Origin| origin.caller.is_owner() && !origin.policy_context.is_unattended();
    if let Some(name) = origin.caller.name_unless_owner()
        && (count(&|other| other.caller.name_unless_owner() == Some(name)) >= MAX_PENDING_PER_NAMED_CALLER
            || count(&|other| other.caller.name_unless_owner().is_some()) >= MAX_PENDING_PER_QUOTA / 2)
    {
        return false;
    }
    count(&|other| is_attended_owner(other) == is_attended_owner(origin)) < MAX_PENDING_PER_QUOTA
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Settlement {
    Approved(AnsweredVia),
    Denied(AnsweredVia),
    Expired,
}

/// Ends a pending approval. It gives an error if that was already settled, or has expired meanwhile.
pub(crate) struct SettleApproval {
    pub(super) id: String,
    pub(super) settlement: Settlement,
}

impl Change for SettleApproval {
    type Output = Result<(), ApprovalError>;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<Self::Output> {
        let (call, expires_at) = match find_pending(&mut *tx.db, &self.id).await? {
            Ok(pending) => pending,
            Err(error) => return Ok(Err(error)),
        };
        let effective_settlement =
            if expires_at <= Utc::now().timestamp_millis() { Settlement::Expired } else { self.settlement };
        let row = |answered_via| ApprovalSettled {
            attribution: call.origin.attribution(),
            approval_id: self.id.clone(),
            tool: call.tool,
            input: call.resolved_input,
            answered_via,
        };
        let (state, event) = match effective_settlement {
            Settlement::Approved(via) => ("approved", Event::ApprovalApproved(row(Some(via)))),
            Settlement::Denied(via) => ("denied", Event::ApprovalDenied(row(Some(via)))),
            Settlement::Expired => ("expired", Event::ApprovalExpired(row(None))),
        };
        let update = sqlx::query("UPDATE approvals SET state = ?, subject = '', request = '' WHERE id = ?");
        update.bind(state).bind(&self.id).execute(&mut *tx.db).await?;
        tx.audit(event).await?;
        Ok(if effective_settlement == self.settlement {
            Ok(())
        } else {
            Err(ApprovalError::Settled(state.into()))
        })
    }
}

pub(super) struct MarkAnnounced {
    pub(super) id: String,
    pub(super) is_announced: bool,
}

impl Change for MarkAnnounced {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let update = sqlx::query("UPDATE approvals SET is_announced = ? WHERE id = ?");
        update.bind(self.is_announced).bind(&self.id).execute(&mut *tx.db).await.map(drop)
    }
}
