//! What `check`, `doctor` and `up` report.

use std::fmt::{self, Display};
use std::process::ExitCode;

use serde::Serialize;

use super::{OutputFormat, output};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    Warning,
    Error,
}

#[derive(Serialize)]
struct Finding {
    /// The part that was checked, such as `policy` or `database`.
    subject: &'static str,
    level: Level,
    detail: String,
}

#[derive(Default)]
pub(super) struct Findings(Vec<Finding>);

impl Findings {
    pub(super) fn ok(&mut self, subject: &'static str, detail: impl Display) {
        self.add(subject, Level::Ok, detail);
    }

    pub(super) fn warn(&mut self, subject: &'static str, detail: impl Display) {
        self.add(subject, Level::Warning, detail);
    }

    pub(super) fn fail(&mut self, subject: &'static str, detail: impl Display) {
        self.add(subject, Level::Error, detail);
    }

    pub(super) fn add_result(&mut self, subject: &'static str, outcome: Result<impl Display, impl Display>) {
        match outcome {
            Ok(detail) => self.ok(subject, detail),
            Err(error) => self.fail(subject, error),
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.0.iter().any(|finding| finding.level == Level::Error)
    }

    pub(super) fn print(&self, format: OutputFormat) -> ExitCode {
        if format.json {
            output::json(&serde_json::json!({"ok": !self.has_failed(), "findings": self.0}));
        } else {
            print_line!("{self}");
        }
        if self.has_failed() { ExitCode::FAILURE } else { ExitCode::SUCCESS }
    }

    fn add(&mut self, subject: &'static str, level: Level, detail: impl Display) {
        self.0.extend(detail.to_string().lines().map(|line| Finding {
            subject,
            level,
            detail: line.to_owned(),
        }));
    }
}

/// A "did you mean" suffix for a name that is not in `known`. It is empty if no known name is similar.
pub(super) fn did_you_mean(name: &str, known: &[String]) -> String {
    let closest = caesar_config::closest_spellings(name, known.iter().map(String::as_str), 1);
    closest.first().map(|closest| format!("; did you mean {closest}?")).unwrap_or_default()
}

impl Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = self.0.iter().map(|Finding { subject, level, detail }| {
            let mark = match level {
                Level::Ok => "ok",
                Level::Warning => "note",
                Level::Error => "FAIL",
            };
            format!("{mark:>6}  {subject:<15} {detail}")
        });
        f.write_str(&lines.collect::<Vec<_>>().join("\n"))
    }
}
