//! `triggers.scheduler`. Each schedule has a stored cursor: every time up to it has been dealt with.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use caesar_config::Crontab;
use caesar_config::triggers::{Source, Trigger, TriggerFile};
use caesar_store::runs::{Enqueue, Run};
use caesar_store::{Entry, Memo, StoreError};
use caesar_supervisors::{Actor, Context, Fault};
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::timeout;

use crate::intake::Intake;
use crate::triggers::{InForce, is_retired};

const CURSORS: &str = "schedule";
/// Timers do not follow the wall clock, so it is read this often to notice a jump.
const GLANCE: Duration = Duration::from_secs(1);
/// A run this late is on time, even with no catching up.
const ON_TIME: Duration = Duration::from_secs(2);
/// How long a run may wait in the queue, beyond its time for catching up.
const QUEUE_PATIENCE: Duration = Duration::from_secs(300);
/// A box with no clock of its own starts in 1970. Before 2025, the clock is taken to be unset.
const CLOCK_IS_SET: i64 = 1_735_689_600;
/// A clock that goes back by less is waited for. One that goes back by more was wrong before.
const LONGEST_REWIND: TimeDelta = TimeDelta::days(1);

pub(crate) struct Scheduler;

impl Actor for Scheduler {
    type Args = (Intake, InForce);
    type Message = Infallible;

    async fn start((intake, in_force): Self::Args, context: &mut Context<Self>) -> Result<Self, Fault> {
        context.spawn(async move { keep_time(&intake, in_force).await.map_err(Fault::waiting) });
        Ok(Self)
    }

    async fn handle(&mut self, never: Infallible, _: &mut Context<Self>) -> Result<(), Fault> {
        match never {}
    }
}

async fn keep_time(intake: &Intake, mut in_force: InForce) -> Result<(), StoreError> {
    let mut schedules = Vec::new();
    in_force.mark_changed();
    loop {
        let now = Utc::now();
        if now.timestamp() < CLOCK_IS_SET {
            tokio::time::sleep(GLANCE).await;
            continue;
        }
        if in_force.has_changed().unwrap_or(false) {
            let file = in_force.borrow_and_update().clone();
            schedules = if let Some(file) = file { arm(intake, &file, now).await? } else { Vec::new() };
            continue;
        }
        try_join_all(schedules.iter_mut().map(|schedule| schedule.tick(intake, now))).await?;
        let next = schedules.iter().filter_map(|schedule| schedule.next).min();
        let nap =
            next.map_or(Duration::MAX, |next| (next - Utc::now()).to_std().unwrap_or_default().min(GLANCE));
        match timeout(nap, in_force.changed()).await {
            Ok(Ok(())) => in_force.mark_changed(),
            Ok(Err(_)) => return Ok(()),
            Err(_) => {}
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    /// A schedule that has been rewritten has nothing to catch up on.
    of: String,
    at: DateTime<Utc>,
}

async fn arm(intake: &Intake, file: &TriggerFile, now: DateTime<Utc>) -> Result<Vec<Schedule>, StoreError> {
    let stored: HashMap<String, Cursor> = intake.store.reader().memos(CURSORS).await?;
    let mut memos: Vec<_> =
        stored.keys().filter(|id| is_retired(file, id)).map(|id| Memo::remove(CURSORS, id)).collect();
    let (mut schedules, mut rows) = (Vec::new(), Vec::new());
    for mut schedule in file.triggers.iter().filter_map(|trigger| Schedule::new(trigger, now)) {
        let trigger = schedule.trigger.clone();
        if let Some(cursor) = stored.get(&trigger.id).filter(|cursor| cursor.of == schedule.fingerprint()) {
            schedule.move_to(cursor.at);
        }
        let (cron, next) = (schedule.cron.to_string(), schedule.cron.next_after(now, trigger.timezone));
        let row = json!({
            "trigger_id": trigger.id,
            "cron": cron,
            "timezone": trigger.timezone.name(),
            "next_fire_at": next,
        });
        rows.push(Entry::new("trigger.scheduled", row));
        memos.push(schedule.memo());
        schedules.push(schedule);
    }
    if !memos.is_empty() {
        intake.store.record((memos, rows)).await?;
    }
    Ok(schedules)
}

struct Schedule {
    trigger: Arc<Trigger>,
    cron: Crontab,
    catch_up: Duration,
    cursor: DateTime<Utc>,
    next: Option<DateTime<Utc>>,
}

#[derive(Debug, PartialEq, Eq)]
enum Due {
    /// The latest time that has passed. Any before it are folded into this one run.
    Run(DateTime<Utc>),
    /// The first of the times that are too long past.
    Missed(DateTime<Utc>),
}

impl Schedule {
    fn new(trigger: &Arc<Trigger>, now: DateTime<Utc>) -> Option<Self> {
        let Source::Schedule { cron, catch_up } = &trigger.source else { return None };
        let next = cron.next_after(now, trigger.timezone);
        trigger.enabled.then(|| Self {
            trigger: trigger.clone(),
            cron: cron.clone(),
            catch_up: *catch_up,
            cursor: now,
            next,
        })
    }

    async fn tick(&mut self, intake: &Intake, now: DateTime<Utc>) -> Result<(), StoreError> {
        let trigger = self.trigger.clone();
        match self.advance(now) {
            None => Ok(()),
            Some(Due::Run(at)) => {
                let occurrence = at.to_rfc3339_opts(SecondsFormat::Secs, true);
                let event = json!({"scheduled_for": at.with_timezone(&trigger.timezone).to_rfc3339()});
                let run = Enqueue::new(
                    Run::new(&trigger.id, at, trigger.job.clone(), event),
                    self.catch_up + QUEUE_PATIENCE,
                );
                intake
                    .offer(&trigger, Enqueue { occurrence: Some(occurrence), ..run }, Some(self.memo()))
                    .await
                    .map(drop)
            }
            Some(Due::Missed(at)) => {
                let row = json!({
                    "trigger_id": trigger.id,
                    "due_at": at,
                    "error": "its time passed while CAESAR was not running",
                });
                intake.store.record((Entry::new("trigger.missed", row), self.memo())).await.map(drop)
            }
        }
    }

    fn advance(&mut self, now: DateTime<Utc>) -> Option<Due> {
        if self.cursor - now > LONGEST_REWIND {
            self.move_to(now);
        }
        let first = self.next.filter(|&next| next <= now)?;
        // Looks back over ever longer spans, so that a month of seconds is never walked through.
        let reach = self.catch_up.max(ON_TIME);
        let spans = std::iter::successors(Some(ON_TIME), |&span| (span < reach).then(|| reach.min(2 * span)));
        let latest = spans.map(|span| self.cursor.max(now - span)).find_map(|since| {
            self.cron.times_after(since, self.trigger.timezone).take_while(|&time| time <= now).last()
        });
        self.move_to(now);
        Some(latest.map_or(Due::Missed(first), Due::Run))
    }

    fn move_to(&mut self, cursor: DateTime<Utc>) {
        (self.cursor, self.next) = (cursor, self.cron.next_after(cursor, self.trigger.timezone));
    }

    fn fingerprint(&self) -> String {
        format!("{} {}", self.cron, self.trigger.timezone)
    }

    fn memo(&self) -> Memo {
        Memo::set(CURSORS, &self.trigger.id, Cursor { of: self.fingerprint(), at: self.cursor })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> DateTime<Utc> {
        format!("{time}Z").parse().unwrap()
    }

    /// What a schedule, armed at the first reading of the clock, does at each of the others.
    fn readings<const N: usize>(keys: &str, armed: &str, clock: [&str; N]) -> [Option<Due>; N] {
        let file =
            TriggerFile::parse("".as_ref(), &format!("triggers: [{{id: a, prompt: p, {keys}}}]")).unwrap();
        let mut schedule = Schedule::new(&file.triggers[0], at(armed)).unwrap();
        clock.map(|now| schedule.advance(at(now)))
    }

    #[test]
    fn a_late_start_catches_up_once_or_says_that_it_missed() {
        let clock = [
            "2030-01-01T06:59:59",
            "2030-01-01T07:00:00",
            "2030-01-01T07:00:01",
            "2030-01-04T07:59:00",
            "2030-01-06T08:01:00",
        ];
        let (run, missed) = (|time| Some(Due::Run(at(time))), |time| Some(Due::Missed(at(time))));
        let expected = [
            None,
            run("2030-01-01T07:00:00"),
            None,
            run("2030-01-04T07:00:00"),
            missed("2030-01-05T07:00:00"),
        ];
        assert_eq!(readings("cron: 0 7 * * *", "2030-01-01T00:00:00", clock), expected);
        let strict = readings(
            "cron: 0 7 * * *, catch_up_seconds: 0",
            "2030-01-01T00:00:00",
            ["2030-01-01T07:00:01", "2030-01-02T07:00:05"],
        );
        assert_eq!(strict, [run("2030-01-01T07:00:00"), missed("2030-01-02T07:00:00")]);
        let every_second = "cron: '* * * * * *', catch_up_seconds: 2000000";
        assert_eq!(
            readings(every_second, "2030-01-01T00:00:00", ["2040-01-01T00:00:00"]),
            [run("2040-01-01T00:00:00")]
        );
    }

    #[test]
    fn a_clock_that_goes_back_repeats_nothing_and_silences_nothing() {
        let clock = [
            "2030-01-01T07:00:00",
            "2030-01-01T06:30:00",
            "2030-01-01T07:00:00",
            "2026-06-01T06:00:00",
            "2026-06-01T07:00:00",
        ];
        let runs = readings("cron: 0 7 * * *", "2030-01-01T00:00:00", clock).map(|due| due.is_some());
        assert_eq!(runs, [true, false, false, false, true]);
    }
}
