#![allow(clippy::unwrap_used)]

mod dialogue;
mod held_out;
mod house;
mod labelled;
mod recognised;
