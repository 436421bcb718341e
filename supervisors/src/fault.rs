//! The three kinds of failure.

use std::any::Any;
use std::fmt::{self, Display};

use ractor::ActorProcessingErr;

/// Why an actor cannot go on.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// Something that it depends on is down. It is tried again for ever, with backoff.
    #[error("{0}")]
    Waiting(String),
    /// Its settings or credentials are wrong. Only a reload or the operator starts it again.
    #[error("{0}")]
    Parked(String),
    /// It broke. It is restarted, and quarantined if that keeps happening.
    #[error(transparent)]
    Crashed(#[from] Crash),
}

impl Fault {
    pub fn waiting(why: impl Display) -> Self {
        Self::Waiting(why.to_string())
    }

    pub fn parked(why: impl Display) -> Self {
        Self::Parked(why.to_string())
    }

    pub fn error(what: impl Display) -> Self {
        Self::crash(CrashCause::Error, what)
    }

    pub fn crash(cause: CrashCause, what: impl Display) -> Self {
        Self::Crashed(Crash { cause, detail: what.to_string() })
    }

    /// Actors only ever return a `Fault`, so any other error from ractor is a panic that it caught.
    pub(crate) fn from_ractor(error: ActorProcessingErr) -> Self {
        match error.downcast::<Self>() {
            Ok(fault) => *fault,
            Err(panic) => Self::crash(CrashCause::Panic, panic),
        }
    }

    pub(crate) fn from_panic(payload: &(dyn Any + Send)) -> Self {
        if let Some(text) = payload.downcast_ref::<String>() {
            Self::crash(CrashCause::Panic, text)
        } else {
            Self::crash(CrashCause::Panic, payload.downcast_ref::<&str>().unwrap_or(&"it panicked"))
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Crash {
    pub cause: CrashCause,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CrashCause {
    Panic,
    Error,
    Killed,
    /// A start or a message took longer than its deadline.
    Deadline,
    /// Its heartbeat stopped.
    Hung,
}

impl CrashCause {
    pub const ALL: [Self; 5] = [Self::Panic, Self::Error, Self::Killed, Self::Deadline, Self::Hung];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Panic => "panic",
            Self::Error => "error",
            Self::Killed => "killed",
            Self::Deadline => "deadline",
            Self::Hung => "hung",
        }
    }
}

impl Display for CrashCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
