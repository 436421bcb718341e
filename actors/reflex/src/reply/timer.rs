//! What is said about timers, reminders and delayed commands.

use caesar_types::{TimerAction, TimerReport, TimerSummary};
use serde::Deserialize;
use serde_json::Value;

use crate::reply_templates::{TimerWording, fill_template};
use crate::resolved_intent::ResolvedIntent;

impl ResolvedIntent {
    /// What a new timer will say when it rings.
    pub(crate) fn ring_message(
        &self,
        timer_wording: &TimerWording,
        name: Option<&str>,
        length_seconds: u32,
    ) -> String {
        match name {
            Some(text) if self.intent.is_reminder => {
                fill_template(&timer_wording.reminder_ring_template, &[("value", text)])
            }
            _ => capitalised(&fill_template(
                &timer_wording.ring_template,
                &[("things", &self.timer_name(timer_wording, name, length_seconds))],
            )),
        }
    }

    pub(super) fn schedule_reply(&self, result: &Value) -> String {
        let (language, values) = (self.language(), &self.values);
        let Some(timer_wording) = &language.timer_wording else { return String::new() };
        if let Some(delay) = values.delay {
            return self
                .fill_with_targets(&timer_wording.delayed_command_reply, &language.format_duration(delay));
        }
        let report = TimerReport::deserialize(result).unwrap_or_default();
        let name = |timer: &TimerSummary| match &timer.name {
            Some(text) if timer.is_reminder => {
                fill_template(&timer_wording.reminder_label, &[("value", text)])
            }
            name => self.timer_name(timer_wording, name.as_deref(), timer.length_seconds),
        };
        let sentence = |template: &str, timer: &TimerSummary| {
            let [duration, left] = [values.duration.unwrap_or_default(), timer.seconds_left]
                .map(|time| language.format_duration(time));
            capitalised(&fill_template(
                template,
                &[("things", &name(timer)), ("duration", &duration), ("left", &left)],
            ))
        };
        let names: Vec<_> = report.timers.iter().map(name).collect();
        match (&report.timers[..], &language.questions_and_conjunctions) {
            ([], _) => timer_wording.no_such_timer_reply.clone(),
            (_, Some(dialogue)) if report.is_ambiguous => dialogue.ask_which(&names),
            (listed, _)
                if report.is_ambiguous || self.intent.timer_action == Some(TimerAction::ListTimers) =>
            {
                let sentences = listed.iter().map(|timer| {
                    sentence(
                        if timer.is_paused {
                            &timer_wording.paused_status
                        } else {
                            &timer_wording.running_status
                        },
                        timer,
                    )
                });
                sentences.collect::<Vec<_>>().join(" ")
            }
            ([only], _) => sentence(&self.intent.reply, only),
            _ => fill_template(&self.intent.reply, &[("things", &language.replies.join(&names))]),
        }
    }

    fn timer_name(&self, timer_wording: &TimerWording, name: Option<&str>, length_seconds: u32) -> String {
        match name {
            Some(name) => fill_template(&timer_wording.named_timer_label, &[("value", name)]),
            None => fill_template(
                &timer_wording.unnamed_timer_label,
                &[("value", &self.language().format_duration(length_seconds))],
            ),
        }
    }
}

fn capitalised(text: &str) -> String {
    let mut chars = text.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}
