//! The `deliveries` table.

use caesar_store::{Change, Reader, StoreError, Tx};
use caesar_types::event::DeliveryEnded;
use caesar_types::{Event, to_json};
use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sqlx::sqlite::SqliteRow;
use sqlx::{FromRow, Row, SqliteExecutor};

use crate::{ChannelKind, MessageContent, MessageId};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum DeliveryState {
    Queued,
    /// On disk before the request is made. After a crash it becomes `Unknown`.
    Sending,
    Sent,
    /// Every channel refused it, or its time ran out.
    Failed,
    /// It may have been sent, so it is not sent again.
    Unknown,
    /// It asked for an approval that was answered before it could be sent.
    Withdrawn,
}

/// One recipient's copy of a message.
#[derive(Debug, Clone)]
pub(crate) struct Delivery {
    pub(crate) id: i64,
    pub(crate) message_id: MessageId,
    pub(crate) recipient: String,
    /// The random token by which a press of a button names this copy.
    pub(crate) button_token: String,
    pub(crate) state: DeliveryState,
    /// The channels that may still take it, the preferred one first.
    pub(crate) remaining_channels: Vec<ChannelKind>,
    /// The channel that took it last.
    pub(crate) last_channel: Option<ChannelKind>,
    /// That channel's ids for the parts that it has sent.
    pub(crate) part_ids: Vec<String>,
    pub(crate) is_truncated: bool,
    pub(crate) error: Option<String>,
    /// When it reached a final state: any but `Queued` and `Sending`.
    pub(crate) settled_at: Option<DateTime<Utc>>,
}

impl FromRow<'_, SqliteRow> for Delivery {
    fn from_row(row: &SqliteRow) -> sqlx::Result<Self> {
        Ok(Self {
            id: row.try_get("id")?,
            message_id: MessageId(row.try_get("message_id")?),
            recipient: row.try_get("recipient")?,
            button_token: row.try_get("secret")?,
            state: parse_enum_column(row.try_get("state")?)?,
            remaining_channels: parse_json_column(row.try_get("channels")?)?,
            last_channel: parse_enum_column(row.try_get("channel")?)?,
            part_ids: parse_json_column(row.try_get("part_ids")?)?,
            is_truncated: row.try_get("is_truncated")?,
            error: row.try_get("error")?,
            settled_at: row
                .try_get::<Option<i64>, _>("settled_at")?
                .and_then(DateTime::from_timestamp_millis),
        })
    }
}

/// Reads a column that holds JSON.
pub(crate) fn parse_json_column<T: DeserializeOwned>(json: &str) -> sqlx::Result<T> {
    serde_json::from_str(json).map_err(|error| sqlx::Error::Decode(error.into()))
}

/// Reads a column that holds the name of an enum's variant.
fn parse_enum_column<T: DeserializeOwned>(variant_name: Option<&str>) -> sqlx::Result<T> {
    serde_json::from_value(variant_name.into()).map_err(|error| sqlx::Error::Decode(error.into()))
}

pub(crate) async fn deliveries_of(reader: &Reader, id: MessageId) -> Result<Vec<Delivery>, StoreError> {
    let rows = sqlx::query_as("SELECT * FROM deliveries WHERE message_id = ? ORDER BY id");
    Ok(rows.bind(id.0).fetch_all(reader.pool()).await?)
}

pub(crate) async fn content_of(db: impl SqliteExecutor<'_>, id: MessageId) -> sqlx::Result<MessageContent> {
    let json = sqlx::query_scalar::<_, String>("SELECT content FROM messages WHERE id = ?");
    parse_json_column(&json.bind(id.0).fetch_one(db).await?)
}

/// Marks a queued delivery as being sent, and gives it with its message and picture. `None` if another
/// channel has taken it, or it has expired.
pub(super) struct ClaimDelivery {
    pub(super) delivery_id: i64,
    pub(super) channel: ChannelKind,
}

impl Change for ClaimDelivery {
    type Output = Option<(Delivery, MessageContent, Option<Vec<u8>>)>;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<Self::Output> {
        // The parts that another channel has sent do not count for this one.
        let claim = sqlx::query_as::<_, Delivery>(
            "UPDATE deliveries SET state = 'sending', part_ids = iif(channel = ?2, part_ids, '[]'), channel = ?2
             WHERE id = ?1 AND state = 'queued' RETURNING *",
        );
        let claimed = claim.bind(self.delivery_id).bind(self.channel.name()).fetch_all(&mut *tx.db).await?;
        let Some(delivery) = claimed.into_iter().next() else { return Ok(None) };
        let message = sqlx::query_as::<_, (String, _)>("SELECT content, picture FROM messages WHERE id = ?");
        let (content, picture) = message.bind(delivery.message_id.0).fetch_one(&mut *tx.db).await?;
        Ok(Some((delivery, parse_json_column(&content)?, picture)))
    }
}

/// Writes a delivery's new state, if it is still in state `expected_state`, and gives whether it was. A final state
/// gets its audit row in the same transaction.
pub(super) struct SaveDelivery {
    pub(super) delivery: Delivery,
    pub(super) expected_state: DeliveryState,
}

impl Change for SaveDelivery {
    type Output = bool;

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<bool> {
        let delivery = &self.delivery;
        let is_settled = !matches!(delivery.state, DeliveryState::Queued | DeliveryState::Sending);
        let update = sqlx::query(
            "UPDATE deliveries SET state = ?, channels = ?, part_ids = ?, is_truncated = ?, error = ?, settled_at = ?
             WHERE id = ? AND state = ?",
        );
        let updated = update
            .bind(to_json(delivery.state).as_str())
            .bind(to_json(&delivery.remaining_channels).to_string())
            .bind(to_json(&delivery.part_ids).to_string())
            .bind(delivery.is_truncated)
            .bind(&delivery.error)
            .bind(if is_settled { Some(Utc::now().timestamp_millis()) } else { None })
            .bind(delivery.id)
            .bind(to_json(self.expected_state).as_str())
            .execute(&mut *tx.db)
            .await?;
        if updated.rows_affected() == 0 || !is_settled {
            return Ok(updated.rows_affected() > 0);
        }
        let drop_picture = sqlx::query(
            "UPDATE messages SET picture = NULL WHERE id = ?1 AND picture NOT NULL
             AND NOT EXISTS (SELECT 1 FROM deliveries WHERE message_id = ?1 AND settled_at IS NULL)",
        );
        drop_picture.bind(delivery.message_id.0).execute(&mut *tx.db).await?;
        let row = DeliveryEnded {
            attribution: content_of(&mut *tx.db, delivery.message_id).await?.attribution,
            message_id: delivery.message_id.0,
            to: delivery.recipient.clone(),
            channel: delivery.last_channel.map(|kind| kind.name().into()),
            error: delivery.error.clone(),
        };
        match delivery.state {
            DeliveryState::Sent => _ = tx.audit(Event::MessageSent(row)).await?,
            DeliveryState::Failed | DeliveryState::Unknown => _ = tx.audit(Event::MessageFailed(row)).await?,
            _ => {}
        }
        Ok(true)
    }
}
