//! Tokens used, summed by day, task and model.

use chrono::{Local, NaiveDate};

use crate::{Change, Reader, StoreError, Tx};

/// One day's token counts for a task and a model. Written as a [`Change`], it adds to the stored counts.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DailyTokenUsage {
    /// In the machine's local time zone.
    pub day: NaiveDate,
    pub task: String,
    pub model: String,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl DailyTokenUsage {
    pub fn today(task: &str, model: &str, input: u64, output: u64) -> Self {
        Self {
            day: Local::now().date_naive(),
            task: task.to_owned(),
            model: model.to_owned(),
            input_tokens: input,
            output_tokens: output,
        }
    }
}

impl Change for DailyTokenUsage {
    type Output = ();

    async fn apply(&self, tx: &mut Tx<'_>) -> sqlx::Result<()> {
        let upsert = sqlx::query(
            "INSERT INTO token_use VALUES (?1, ?2, ?3, ?4, ?5)
             ON CONFLICT DO UPDATE SET input_tokens = input_tokens + ?4, output_tokens = output_tokens + ?5",
        );
        // A server that reports nonsense must not overflow the sums.
        let [input, output] =
            [self.input_tokens, self.output_tokens].map(|count| u32::try_from(count).unwrap_or(u32::MAX));
        let upsert = upsert.bind(self.day.to_string()).bind(&self.task).bind(&self.model);
        upsert.bind(input).bind(output).execute(&mut *tx.db).await.map(drop)
    }
}

impl Reader {
    /// The daily counts from `since` on, oldest first.
    pub async fn token_use(&self, since: NaiveDate) -> Result<Vec<DailyTokenUsage>, StoreError> {
        let rows = sqlx::query_as::<_, (String, _, _, _, _)>("SELECT * FROM token_use WHERE day >= ?");
        let rows = rows.bind(since.to_string()).fetch_all(self.pool()).await?;
        let read = |(day, task, model, input, output): (String, _, _, _, _)| {
            Some(DailyTokenUsage {
                day: day.parse().ok()?,
                task,
                model,
                input_tokens: input,
                output_tokens: output,
            })
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }
}
