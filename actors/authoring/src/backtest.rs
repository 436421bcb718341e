//! Fetches Home Assistant's history a span at a time, and replays it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use caesar_automation::{Backtest, BacktestReport, Definition};
use caesar_home::{Home, RecordedState, run_blocking};
use caesar_types::EntityId;
use chrono::{DateTime, TimeDelta, Utc};

use crate::{Authoring, AuthoringError};

const MAX_RANGE: TimeDelta = TimeDelta::days(366);
const FIRST_SPAN: TimeDelta = TimeDelta::minutes(30);
const MAX_SPAN: TimeDelta = TimeDelta::days(2);
/// The span is halved or doubled to hold about this many states, which bounds the memory.
const TARGET_STATES_PER_SPAN: usize = 10_000;

/// A backtest that has been replayed up to some time.
pub struct BacktestInProgress {
    backtest: Backtest,
    home: Option<Home>,
    entities: Vec<EntityId>,
    entities_without_history: BTreeSet<EntityId>,
    range: Range<DateTime<Utc>>,
    replayed_until: DateTime<Utc>,
    /// How much history the next request fetches.
    span: TimeDelta,
}

impl Authoring {
    /// A range that reaches into the future ends now.
    pub async fn begin_backtest(
        &self,
        definition: &Arc<Definition>,
        range: Range<DateTime<Utc>>,
    ) -> Result<BacktestInProgress, AuthoringError> {
        let range = range.start..range.end.min(Utc::now());
        if range.is_empty() || range.end - range.start > MAX_RANGE {
            return Err(AuthoringError::Invalid(
                "the start must be in the past, and at most 366 days before the end".into(),
            ));
        }
        let mut house = self.house().await?;
        let entities = Vec::from_iter(Backtest::entities(definition, &house));
        let (start, replayed_until) = (range.start, range.start + TimeDelta::milliseconds(1));
        let initial_states =
            fetch_history(self.home.as_ref(), &entities, start..replayed_until, true).await?;
        // Zones are settings, and have no history of their own.
        house.states.retain(|entity_id, _| entity_id.domain() == "zone");
        house.states.extend(
            initial_states
                .iter()
                .filter_map(|first| Some((first.entity_id.clone(), first.to_state()?.into()))),
        );
        let entities_without_history =
            entities.iter().filter(|id| !house.states.contains_key(*id)).cloned().collect();
        let backtest = Backtest::new(definition, house, self.gate.policy(), start);
        Ok(BacktestInProgress {
            backtest,
            home: self.home.clone(),
            entities,
            entities_without_history,
            range,
            replayed_until,
            span: FIRST_SPAN,
        })
    }

    pub async fn backtest(
        &self,
        definition: &Arc<Definition>,
        range: Range<DateTime<Utc>>,
    ) -> Result<BacktestReport, AuthoringError> {
        let mut backtest = self.begin_backtest(definition, range).await?;
        while !backtest.is_finished() {
            backtest = backtest.replay_next_span().await?;
        }
        backtest.finish()
    }
}

impl BacktestInProgress {
    /// From 0 to 1.
    pub fn progress(&self) -> f64 {
        (self.replayed_until - self.range.start).as_seconds_f64()
            / (self.range.end - self.range.start).as_seconds_f64()
    }

    pub fn is_finished(&self) -> bool {
        self.replayed_until >= self.range.end || self.backtest.has_hit_tick_limit()
    }

    pub async fn replay_next_span(mut self) -> Result<Self, AuthoringError> {
        let end = self.range.end.min(self.replayed_until + self.span);
        let states =
            fetch_history(self.home.as_ref(), &self.entities, self.replayed_until..end, false).await?;
        self.replayed_until = end;
        if states.len() > TARGET_STATES_PER_SPAN {
            self.span = (self.span / 2).max(TimeDelta::seconds(1));
        } else if states.len() < TARGET_STATES_PER_SPAN / 2 {
            self.span = MAX_SPAN.min(self.span * 2);
        }
        Ok(run_blocking(move || {
            for state in states {
                self.entities_without_history.remove(&state.entity_id);
                let (at, new_state) = (state.at(), state.to_state());
                self.backtest.replay(at, state.entity_id, new_state);
            }
            self.backtest.advance_clock_to(end);
            self
        })
        .await)
    }

    pub fn finish(self) -> Result<BacktestReport, AuthoringError> {
        let missing_ids: Vec<_> = self.entities_without_history.iter().map(EntityId::as_str).collect();
        let missing_entity_list = match missing_ids.split_at_checked(5) {
            Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
            _ => missing_ids.join(", "),
        };
        if !missing_entity_list.is_empty()
            && self.entities_without_history.len() == self.entities.len()
            && !self.backtest.has_clock_trigger()
        {
            return Err(AuthoringError::NoHistory(missing_entity_list));
        }
        let mut report = self.backtest.finish();
        if !missing_entity_list.is_empty() {
            report.notes.push(format!("there is no history of {missing_entity_list} in that time"));
        }
        Ok(report)
    }
}

async fn fetch_history(
    home: Option<&Home>,
    entities: &[EntityId],
    range: Range<DateTime<Utc>>,
    include_start_state: bool,
) -> Result<Vec<RecordedState>, AuthoringError> {
    match home {
        Some(home) if !entities.is_empty() => {
            Ok(home.recorded_states(entities, range, include_start_state).await?)
        }
        _ => Ok(Vec::new()),
    }
}
