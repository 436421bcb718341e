//! Steps in plain words, a line for each.

use caesar_types::redacted;
use serde_json::{Map, Value as Json};

use super::{Describer, duration_text, is_disabled, json_to_plain_text, to_unrendered_json};
use crate::call::CaesarAction;
use crate::definition::{Action, CallStep, Callee, Choice, Repetition, Step, TemplatedValue, WaitStep};

impl Describer<'_> {
    pub(super) fn steps(&mut self, steps: &[Step], depth: usize) {
        for step in steps.iter().filter(|step| !is_disabled(step.enabled.as_ref())) {
            self.next_step_path = Some(step.path.clone());
            match &step.action {
                Action::Call(call) => self.add_line(depth, self.call(call)),
                Action::Delay(duration) => self.add_line(depth, format!("Wait {}", duration_text(duration))),
                Action::Wait(wait) => self.add_line(depth, self.wait(wait)),
                Action::Condition(condition) => {
                    let condition = self.conditions(std::slice::from_ref(condition), "");
                    self.add_line(depth, format!("Go on only if {condition}"));
                }
                Action::Choose(choices) => self.choices(choices, depth),
                Action::Repeat(repetition, body) => {
                    self.add_line(depth, format!("Repeat {}:", self.repetition(repetition)));
                    self.steps(body, depth + 1);
                }
                Action::Parallel(branches) => {
                    for (index, branch) in branches.iter().enumerate() {
                        self.add_line(depth, if index == 0 { "At the same time:" } else { "And:" }.into());
                        self.steps(branch, depth + 1);
                    }
                }
                Action::Variables(_) => self.next_step_path = None,
                Action::Stop { .. } => self.add_line(depth, "Stop".into()),
            }
        }
    }

    fn choices(&mut self, choices: &[Choice], depth: usize) {
        for (index, Choice { conditions, steps }) in choices.iter().enumerate() {
            let heading = match (index, self.conditions(conditions, " and ")) {
                (0, conditions) if conditions.is_empty() => return self.steps(steps, depth),
                (0, conditions) => format!("If {conditions}:"),
                (_, conditions) if conditions.is_empty() => "Otherwise:".into(),
                (_, conditions) => format!("Otherwise, if {conditions}:"),
            };
            self.add_line(depth, heading);
            self.steps(steps, depth + 1);
        }
    }

    fn repetition(&self, repetition: &Repetition) -> String {
        match repetition {
            Repetition::Count(count) => {
                format!("{} times", json_to_plain_text(&to_unrendered_json(count)).trim_end_matches(".0"))
            }
            Repetition::ForEach(items) => format!("for each of {}", to_unrendered_json(items)),
            Repetition::While(conditions) => format!("while {}", self.conditions(conditions, " and ")),
            Repetition::Until(conditions) => format!("until {}", self.conditions(conditions, " and ")),
        }
    }

    fn wait(&self, wait: &WaitStep) -> String {
        let timeout_clause =
            wait.timeout.as_ref().map(|timeout| format!(", for {} at most", duration_text(timeout)));
        format!("Wait until {}{}", self.triggers(&wait.triggers), timeout_clause.unwrap_or_default())
    }

    fn call(&self, call: &CallStep) -> String {
        let (name, targets) = match &call.callee {
            Callee::Service { name, targets } => {
                (json_to_plain_text(&to_unrendered_json(name)), &targets[..])
            }
            Callee::Event(event_type) => {
                return format!(
                    "Fire the event {event_type}{}",
                    fields_in_parentheses(merge_and_redact(&call.data))
                );
            }
            _ => return format!("Notify a phone{}", fields_in_parentheses(merge_and_redact(&call.data))),
        };
        let mut fields = merge_and_redact(targets.iter().chain(&call.data));
        let mut take = |key: &str| fields.shift_remove(key).unwrap_or_default();
        let action = match (CaesarAction::from_name(&name), name.split_once('.')) {
            (Some(CaesarAction::Notify), _) => format!("Send the message {}", take("message")),
            (Some(CaesarAction::Ask), _) => format!("Ask the model {}", take("prompt")),
            (Some(CaesarAction::Goal), _) => format!("Pursue the goal {}", take("goal")),
            (Some(CaesarAction::Tool), _) => format!("Use the tool {}", json_to_plain_text(&take("tool"))),
            (None, Some((domain, service))) if !name.contains('{') => match take("entity_id") {
                Json::Null => format!("Call {name}"),
                entities => format!("{} {}", service_verb(domain, service), self.names(&entities)),
            },
            (None, _) => format!("Call {name}"),
        };
        action + &fields_in_parentheses(fields)
    }

    fn names(&self, entities: &Json) -> String {
        let entities = entities.as_array().map_or(std::slice::from_ref(entities), Vec::as_slice);
        entities
            .iter()
            .map(|entity_id| self.name(&json_to_plain_text(entity_id)))
            .collect::<Vec<_>>()
            .join(", ")
    }
}

/// The keys of several maps. A template that gives a whole map is under `with`.
fn merge_and_redact<'a>(maps: impl IntoIterator<Item = &'a TemplatedValue>) -> Map<String, Json> {
    let mut fields = Map::new();
    for map in maps {
        match redacted(to_unrendered_json(map)) {
            Json::Object(more) => fields.extend(more),
            template => _ = fields.insert("with".into(), template),
        }
    }
    fields
}

/// Such as ` (brightness pct 40)`, or nothing.
fn fields_in_parentheses(fields: Map<String, Json>) -> String {
    let fields: Vec<_> =
        fields.iter().map(|(key, field)| format!("{} {field}", key.replace('_', " "))).collect();
    if fields.is_empty() { String::new() } else { format!(" ({})", fields.join(", ")) }
}

/// `close_cover` gives `Close`, and `set_temperature` gives `Set temperature of`.
pub fn service_verb(domain: &str, service: &str) -> String {
    let mut words: Vec<_> = service.split('_').collect();
    if words.len() > 1 {
        words.retain(|word| Some(*word) != domain.split('_').next());
    }
    if words.first() == Some(&"set") {
        words.push("of");
    }
    let text = words.join(" ");
    let (first, rest) = text.split_at_checked(1).unwrap_or_default();
    first.to_uppercase() + rest
}
