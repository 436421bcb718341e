//! Home Assistant's automation language, and an engine that runs it.
//!
//! [`AutomationFiles`] turns YAML into [`Definition`]s. The [`Engine`] takes [`Input`]s with the time, and
//! gives [`Effect`]s and what is to be saved. It has no clock, socket or database, so the same code runs
//! live, after a crash and in a test on fast time.

mod call;
mod condition;
mod definition;
mod describe;
mod duration;
mod engine;
mod evaluate;
mod files;
mod house;
mod parse;
mod run;
mod sun;
mod template;
mod trace;
mod trigger;
mod value;

pub use call::{AskModel, Call, CallOutcome, CallUpdate, FinishedCall};
pub use definition::{CaesarOptions, Definition, Mode, PlannedCall, entity_ids_in};
pub use describe::{DescriptionLine, describe_duration, service_verb};
pub use engine::{
    Agreement, AutomationState, AutomationSummary, Backtest, BacktestReport, CallId, CallRequest, DryRun,
    Effect, Engine, FinishedRun, Input, MAX_EVENT_DELAY, Memos, PendingWrites, QueuedRun, SavedRun,
    ShadowSummary, SwitchError, SwitchedBy,
};
pub use evaluate::{DelegatedExpression, DelegatedRequest};
pub use files::{AutomationEntry, AutomationFiles};
pub use house::{House, LinkState, Location, Registries, slug};
pub use run::{RunSummary, WaitingStep};
pub use trace::{Trace, TraceOutcome, TracedCall, TracedStep, describe_firing};
pub use trigger::Subscription;
