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
        Self::crash(Cause::Error, what)
    }

    pub fn crash(cause: Cause, what: impl Display) -> Self {
        Self::Crashed(Crash { cause, detail: what.to_string() })
    }

    /// Actors only ever return a `Fault`, so any other error from ractor is a panic that it caught.
    pub(crate) fn from_ractor(error: ActorProcessingErr) -> Self {
        error.downcast::<Self>().map_or_else(|panic| Self::crash(Cause::Panic, panic), |fault| *fault)
    }

    pub(crate) fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let text = payload.downcast_ref::<String>().map(String::as_str);
        Self::crash(Cause::Panic, text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("it panicked"))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Crash {
    pub cause: Cause,
    pub detail: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Panic,
    Error,
    Killed,
    Deadline,
}

impl Cause {
    pub const ALL: [Self; 4] = [Self::Panic, Self::Error, Self::Killed, Self::Deadline];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Panic => "panic",
            Self::Error => "error",
            Self::Killed => "killed",
            Self::Deadline => "deadline",
        }
    }
}

impl Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
