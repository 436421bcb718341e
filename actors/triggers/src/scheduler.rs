//! `triggers.scheduler`. Each schedule has a stored cursor: every time up to it has been dealt with.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use caesar_config::Crontab;
use caesar_config::triggers::{Trigger, TriggerFile, TriggerSource};
use caesar_store::runs::{Enqueue, Run};
use caesar_store::{Memo, NewAuditRow, StoreError};
use caesar_supervisors::{Child, Fault, Heartbeat};
use caesar_types::Event;
use caesar_types::event::{CronScheduled, RunEnded, RunReport, TriggerScheduled};
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use futures_util::future::try_join_all;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::time::{sleep, timeout};

use crate::Automations;
use crate::queue::RunQueue;
use crate::triggers::{TriggerFileReceiver, is_removed_or_disabled};

const CURSOR_TOPIC: &str = "schedule";
/// Timers do not follow the wall clock, so it is read this often to notice a jump.
const CLOCK_CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// A run up to this late counts as on time, even if `catch_up_seconds` is 0.
const LATENESS_TOLERANCE: Duration = Duration::from_secs(2);
/// How long a run may wait in the queue, beyond its time for catching up.
const MAX_QUEUE_DELAY: Duration = Duration::from_secs(300);
/// A machine with no real-time clock starts in 1970. Before 2025, the clock is taken to be unset.
const MIN_VALID_TIMESTAMP: i64 = 1_735_689_600;
/// If the clock goes back by less, schedules wait for it to catch up. If by more, their cursors are reset.
const MAX_CLOCK_REWIND: TimeDelta = TimeDelta::days(1);

pub(crate) fn child(queue: RunQueue, automations: Automations, trigger_file: TriggerFileReceiver) -> Child {
    let run = async |(queue, automations, trigger_file), heartbeat| {
        run(&queue, &automations, trigger_file, &heartbeat).await.map_err(Fault::waiting)
    };
    Child::task("triggers.scheduler", (queue, automations, trigger_file), run)
}

async fn run(
    queue: &RunQueue,
    automations: &Automations,
    mut trigger_file: TriggerFileReceiver,
    heartbeat: &Heartbeat,
) -> Result<(), StoreError> {
    heartbeat.ready_unless_retrying();
    // Otherwise a schedule that is switched off could catch up at boot.
    let _ = heartbeat.wait(automations.are_stopped_states_known.subscribe().wait_for(|&known| known)).await;
    let mut schedules = Vec::new();
    trigger_file.mark_changed();
    loop {
        let now = Utc::now();
        if now.timestamp() < MIN_VALID_TIMESTAMP {
            heartbeat.wait(sleep(CLOCK_CHECK_INTERVAL)).await;
            continue;
        }
        if trigger_file.has_changed().unwrap_or(false) {
            let file = trigger_file.borrow_and_update().clone();
            if let Some(file) = file {
                schedules = heartbeat.wait(load_schedules(queue, &file, now)).await?;
            }
            continue;
        }
        heartbeat
            .wait(try_join_all(
                schedules.iter_mut().map(|schedule| schedule.fire_if_due(queue, automations, now)),
            ))
            .await?;
        heartbeat.ready();
        let until_next = match schedules.iter().filter_map(|schedule| schedule.next_due).min() {
            Some(next) => (next - Utc::now()).to_std().unwrap_or_default().min(CLOCK_CHECK_INTERVAL),
            None => Duration::MAX,
        };
        match heartbeat.wait(timeout(until_next, trigger_file.changed())).await {
            Ok(Ok(())) => trigger_file.mark_changed(),
            Ok(Err(_)) => return Ok(()),
            Err(_) => {}
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Cursor {
    /// The cron line and zone that it is for. A schedule that has been rewritten has nothing to catch up on.
    #[serde(rename = "of")]
    fingerprint: String,
    at: DateTime<Utc>,
}

async fn load_schedules(
    queue: &RunQueue,
    file: &TriggerFile,
    now: DateTime<Utc>,
) -> Result<Vec<Schedule>, StoreError> {
    let stored: HashMap<String, Cursor> = queue.store.reader().memos(CURSOR_TOPIC).await?;
    let mut memos: Vec<_> = stored
        .keys()
        .filter(|id| is_removed_or_disabled(file, id))
        .map(|id| Memo::remove(CURSOR_TOPIC, id))
        .collect();
    let (mut schedules, mut rows) = (Vec::new(), Vec::new());
    for mut schedule in file.triggers.iter().filter_map(|trigger| Schedule::new(trigger, now)) {
        let trigger = schedule.trigger.clone();
        if let Some(cursor) =
            stored.get(&*trigger.id).filter(|cursor| cursor.fingerprint == schedule.fingerprint())
        {
            schedule.move_cursor_to(cursor.at);
        }
        let row = CronScheduled {
            trigger_id: trigger.id.clone(),
            cron: schedule.cron.to_string(),
            timezone: trigger.timezone.name().into(),
            next_fire_at: schedule.cron.next_after(now, trigger.timezone),
        };
        rows.push(NewAuditRow::new(Event::TriggerScheduled(TriggerScheduled::Cron(row))));
        memos.push(schedule.cursor_memo());
        schedules.push(schedule);
    }
    if !memos.is_empty() {
        queue.store.write((memos, rows)).await?;
    }
    Ok(schedules)
}

struct Schedule {
    trigger: Arc<Trigger>,
    cron: Crontab,
    /// How late a missed time may still be run: `catch_up_seconds`.
    max_catch_up_delay: Duration,
    cursor: DateTime<Utc>,
    next_due: Option<DateTime<Utc>>,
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
        let TriggerSource::Schedule { cron, max_catch_up_delay } = &trigger.source else { return None };
        if !trigger.enabled {
            return None;
        }
        let next = cron.next_after(now, trigger.timezone);
        Some(Self {
            trigger: trigger.clone(),
            cron: cron.clone(),
            max_catch_up_delay: *max_catch_up_delay,
            cursor: now,
            next_due: next,
        })
    }

    async fn fire_if_due(
        &mut self,
        queue: &RunQueue,
        automations: &Automations,
        now: DateTime<Utc>,
    ) -> Result<(), StoreError> {
        let trigger = self.trigger.clone();
        match self.advance(now) {
            None => Ok(()),
            Some(_) if automations.is_unable_to_fire(&trigger.id) => {
                queue.store.write(self.cursor_memo()).await
            }
            Some(Due::Run(at)) => {
                let deduplication_key = at.to_rfc3339_opts(SecondsFormat::Secs, true);
                let event = json!({"scheduled_for": at.with_timezone(&trigger.timezone).to_rfc3339()});
                let run = Enqueue::new(
                    Run::new(&trigger.id, at, trigger.job.clone(), event),
                    self.max_catch_up_delay + MAX_QUEUE_DELAY,
                );
                queue
                    .enqueue(
                        Enqueue {
                            deduplication_key: Some(deduplication_key),
                            cooldown: trigger.cooldown,
                            ..run
                        },
                        Some(self.cursor_memo()),
                    )
                    .await
                    .map(drop)
            }
            Some(Due::Missed(at)) => {
                let report = RunReport::failed("its time passed while CAESAR was not running");
                let row =
                    RunEnded { trigger_id: trigger.id.clone(), attribution: None, due_at: Some(at), report };
                queue
                    .store
                    .write((NewAuditRow::new(Event::RunMissed(row)), self.cursor_memo()))
                    .await
                    .map(drop)
            }
        }
    }

    /// If a scheduled time has passed, moves the cursor to `now` and says what is due.
    fn advance(&mut self, now: DateTime<Utc>) -> Option<Due> {
        if self.cursor - now > MAX_CLOCK_REWIND {
            self.move_cursor_to(now);
        }
        let first_due = self.next_due.filter(|&next| next <= now)?;
        // Looks back over ever longer spans, so that a month of seconds is never walked through.
        let max_lookback = self.max_catch_up_delay.max(LATENESS_TOLERANCE);
        let spans = std::iter::successors(Some(LATENESS_TOLERANCE), |&span| {
            if span < max_lookback { Some(max_lookback.min(2 * span)) } else { None }
        });
        let latest = spans.map(|span| self.cursor.max(now - span)).find_map(|since| {
            self.cron.times_after(since, self.trigger.timezone).take_while(|&time| time <= now).last()
        });
        self.move_cursor_to(now);
        Some(latest.map_or(Due::Missed(first_due), Due::Run))
    }

    fn move_cursor_to(&mut self, cursor: DateTime<Utc>) {
        (self.cursor, self.next_due) = (cursor, self.cron.next_after(cursor, self.trigger.timezone));
    }

    fn fingerprint(&self) -> String {
        format!("{} {}", self.cron, self.trigger.timezone)
    }

    fn cursor_memo(&self) -> Memo {
        Memo::set(
            CURSOR_TOPIC,
            &*self.trigger.id,
            Cursor { fingerprint: self.fingerprint(), at: self.cursor },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(time: &str) -> DateTime<Utc> {
        format!("{time}Z").parse().unwrap()
    }

    /// What a schedule, loaded at the first reading of the clock, does at each of the others.
    fn due_at_each_time<const N: usize>(
        yaml_keys: &str,
        loaded_at: &str,
        clock: [&str; N],
    ) -> [Option<Due>; N] {
        let file = TriggerFile::parse("".as_ref(), &format!("triggers: [{{id: a, prompt: p, {yaml_keys}}}]"))
            .unwrap();
        let mut schedule = Schedule::new(&file.triggers[0], at(loaded_at)).unwrap();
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
        assert_eq!(due_at_each_time("cron: 0 7 * * *", "2030-01-01T00:00:00", clock), expected);
        let strict = due_at_each_time(
            "cron: 0 7 * * *, catch_up_seconds: 0",
            "2030-01-01T00:00:00",
            ["2030-01-01T07:00:01", "2030-01-02T07:00:05"],
        );
        assert_eq!(strict, [run("2030-01-01T07:00:00"), missed("2030-01-02T07:00:00")]);
        let every_second = "cron: '* * * * * *', catch_up_seconds: 2000000";
        assert_eq!(
            due_at_each_time(every_second, "2030-01-01T00:00:00", ["2040-01-01T00:00:00"]),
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
        let runs = due_at_each_time("cron: 0 7 * * *", "2030-01-01T00:00:00", clock).map(|due| due.is_some());
        assert_eq!(runs, [true, false, false, false, true]);
    }
}
