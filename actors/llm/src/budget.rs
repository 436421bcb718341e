//! A daily cap on tokens. It is checked before each call, so calls in flight may take it a little over.

use caesar_config::settings::Llm;
use caesar_store::{Memo, NewAuditRow, Store, StoreError};
use caesar_types::Event;
use caesar_types::event::BudgetSpent;
use chrono::NaiveDate;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{LlmError, Usage};

const MEMO_TOPIC: &str = "budget";
const MEMO_KEY: &str = "tokens";

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Spending {
    day: NaiveDate,
    tokens: u64,
}

/// Is given each new total, and whether that total used the budget up.
type OnSpend = Box<dyn Fn(Spending, bool) + Send + Sync>;

pub struct Budget {
    /// Tokens a day, input and output together.
    limit: u64,
    spent: Mutex<Spending>,
    on_spend: OnSpend,
}

impl Budget {
    /// Resumes from today's stored total, and keeps that up to date. `None` if no budget is set.
    pub async fn load(settings: &Llm, store: &Store) -> Result<Option<Self>, StoreError> {
        let Some(limit) = settings.daily_token_budget else { return Ok(None) };
        let stored_spending = store.reader().memos(MEMO_TOPIC).await?.remove(MEMO_KEY).unwrap_or_default();
        let store = store.clone();
        Ok(Some(Self::new(limit, stored_spending, move |spent, is_used_up| {
            let total = Memo::set(MEMO_TOPIC, MEMO_KEY, spent);
            if is_used_up {
                store.record_later((
                    total,
                    NewAuditRow::new(Event::BudgetSpent(BudgetSpent { limit, tokens_used: spent.tokens })),
                ));
            } else {
                store.record_with_next_commit(total);
            }
        })))
    }

    /// `on_spend` is given each new total, and whether that is the one that used the budget up.
    fn new(
        limit: u64,
        stored_spending: Spending,
        on_spend: impl Fn(Spending, bool) + Send + Sync + 'static,
    ) -> Self {
        Self { limit, spent: Mutex::new(stored_spending), on_spend: Box::new(on_spend) }
    }

    pub(crate) fn check(&self, today: NaiveDate) -> Result<(), LlmError> {
        let spent = self.spent.lock();
        if spent.day == today && spent.tokens >= self.limit {
            Err(LlmError::OverBudget(self.limit))
        } else {
            Ok(())
        }
    }

    pub(crate) fn spend(&self, today: NaiveDate, usage: Usage) {
        let mut spent = self.spent.lock();
        let before = if spent.day == today { spent.tokens } else { 0 };
        *spent = Spending { day: today, tokens: before.saturating_add(usage.total()) };
        (self.on_spend)(*spent, before < self.limit && spent.tokens >= self.limit);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn it_runs_out_once_a_day() {
        let (sender, used_up) = mpsc::channel();
        let budget =
            Budget::new(10, Spending::default(), move |_, is_used_up| sender.send(is_used_up).unwrap());
        let (monday, tuesday) = ("2030-01-07".parse().unwrap(), "2030-01-08".parse().unwrap());
        for day in [monday, monday, monday, tuesday] {
            assert!(day == monday || (budget.check(monday).is_err() && budget.check(tuesday).is_ok()));
            budget.spend(day, Usage { input_tokens: 4, output_tokens: 1 });
        }
        assert_eq!(used_up.try_iter().collect::<Vec<_>>(), [false, true, false, false]);
    }
}
