//! The engine on fast time, with a house and a disk that exist only in memory.
#![allow(clippy::unwrap_used)]

mod checking;
mod clock;
mod crashes;
mod limits;
mod loops;
mod shadow;
mod simulation;
mod template_table;
mod templates;
mod trials;
mod watching;
