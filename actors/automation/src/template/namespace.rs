//! Limits what is put in a namespace. With one, a loop could make a value that holds itself, or that is too
//! deep or too big to be printed, compared or dropped.

use minijinja::machinery::{Instruction, Instructions};
use minijinja::{Error, State};

use super::builtins::invalid_operation;
use crate::value::{self, Value};

/// The name of [`check_assigned_value`] as a function. No template can spell it.
pub(super) const CHECK_FUNCTION_NAME: &str = "<check>";
const MAX_DEPTH: usize = 24;
const MAX_VALUES: usize = 50_000;

/// Has each `{% set ns.field = value %}` pass its value through [`check_assigned_value`]. An instruction cannot be
/// inserted, so the one that loads the namespace becomes a jump to the end, and is made there.
pub(super) fn insert_assignment_checks(instructions: &mut Instructions<'_>) {
    let is_assignment = |index: &u32| matches!(instructions.get(*index), Some(Instruction::SetAttr(_)));
    let assignments: Vec<_> =
        (1..).take_while(|&index| instructions.get(index).is_some()).filter(is_assignment).collect();
    // The template itself ends here.
    instructions.add(Instruction::Jump(u32::MAX));
    for assignment in assignments {
        let check_index = instructions.add(Instruction::CallFunction(CHECK_FUNCTION_NAME, Some(1)));
        let Some(load) = instructions.get_mut(assignment - 1) else { continue };
        let load = std::mem::replace(load, Instruction::Jump(check_index));
        instructions.add(load);
        instructions.add(Instruction::Jump(assignment));
    }
}

pub(super) fn check_assigned_value(state: &State<'_, '_>, assigned: Value) -> Result<Value, Error> {
    let (mut unvisited, mut count) = (vec![(assigned.clone(), 0)], 0);
    while let Some((value, depth)) = unvisited.pop() {
        count += 1;
        let Some(object) = value.as_object() else { continue };
        if depth > MAX_DEPTH || count > MAX_VALUES || object.type_name().ends_with("::Namespace") {
            return Err(invalid_operation(
                "a namespace cannot hold a namespace, or a value that is so deep or so big",
            ));
        }
        // One that has no length could be used up by looking at it.
        if object.enumerator_len().is_some() {
            unvisited.extend(value::pairs(&value).take(MAX_VALUES).map(|(_, item)| (item, depth + 1)));
        }
    }
    state.consume_fuel(count as u64 / 16)?;
    Ok(assigned)
}
