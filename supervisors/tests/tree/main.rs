//! Whole trees on fast time, with one scripted actor that plays every failure.
#![allow(clippy::unwrap_used)]

mod addresses;
mod failures;
mod heartbeats;
mod pools;
mod scripted;
mod shape;
