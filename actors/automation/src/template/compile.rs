//! Compiles a template, and finds out whether it can be rendered here.

use caesar_config::closest_spellings;
use minijinja::Error;
use minijinja::machinery::{self, CodeGenerator, Instruction, Instructions};

use super::operators::Operator;
use super::{builtins, syntax};

const MAX_SOURCE_BYTES: usize = 64 << 10;

pub(super) enum RenderedBy {
    Native,
    /// With the name of what it needs.
    OnlyHomeAssistant(String),
}

fn compile(source: &str) -> Result<Instructions<'_>, Error> {
    let mut generator = CodeGenerator::new("template", source);
    generator.compile_stmt(&machinery::parse(source, "template", Default::default())?);
    Ok(generator.finish().0)
}

/// minijinja's operators know nothing of datetimes, and compare text with numbers. So each is replaced by
/// a call of a function that does as Python does.
pub(super) fn with_python_operators(source: &str) -> Result<Instructions<'_>, Error> {
    let (mut instructions, mut index) = (compile(source)?, 0);
    while let Some(instruction) = instructions.get_mut(index) {
        if let Some(operator) = Operator::of(instruction) {
            *instruction = Instruction::CallFunction(operator.symbol(), Some(2));
        }
        index += 1;
    }
    Ok(instructions)
}

/// Fails for a template that Home Assistant would refuse too.
pub(super) fn rendered_by(source: &str) -> Result<RenderedBy, String> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err("a template may be 64 KiB long".into());
    }
    if syntax::has_long_chain(source) {
        return Ok(RenderedBy::OnlyHomeAssistant("a very long expression".into()));
    }
    let instructions = match compile(source) {
        Ok(instructions) => instructions,
        Err(error) => {
            let detail = error.detail().unwrap_or("it is not valid");
            return match syntax::python_only_syntax(source) {
                Some(form) => Ok(RenderedBy::OnlyHomeAssistant(form.into())),
                None => Err(format!("line {} of the template: {detail}", error.line().unwrap_or(1))),
            };
        }
    };
    let instructions: Vec<_> = (0..).map_while(|index| instructions.get(index)).collect();
    let is_local = |name: &str| {
        name == "caller"
            || name == "loop"
            || instructions
                .iter()
                .any(|other| matches!(other, Instruction::StoreLocal(local) if *local == name))
    };
    let mut rendered_by = RenderedBy::Native;
    for instruction in &instructions {
        let delegated_name = match instruction {
            Instruction::ApplyFilter(name, ..) => {
                name_if_delegated("filter", name, builtins::filters(), builtins::HOME_ASSISTANT_FILTERS)?
            }
            Instruction::PerformTest(name, ..) => {
                name_if_delegated("test", name, builtins::tests(), builtins::HOME_ASSISTANT_TESTS)?
            }
            Instruction::CallFunction(name, _) if !builtins::has_function(name) && !is_local(name) => {
                Some(*name)
            }
            Instruction::CallMethod(name, _) if !builtins::has_method(name) => Some(*name),
            Instruction::GetAttr(name) if builtins::HOME_ASSISTANT_FIELDS.contains(name) => Some(*name),
            Instruction::LoadConst(constant) => {
                constant.as_str().filter(|text| builtins::is_home_assistant_only_name(text, source))
            }
            _ => None,
        };
        if let Some(name) = delegated_name {
            rendered_by = RenderedBy::OnlyHomeAssistant(name.to_owned());
        }
    }
    Ok(rendered_by)
}

/// `Some` if only Home Assistant has this filter or test, and an error if neither has.
fn name_if_delegated<'a>(
    kind: &str,
    name: &'a str,
    native: impl Iterator<Item = &'static str>,
    home_assistant_names: &'static str,
) -> Result<Option<&'a str>, String> {
    let native: Vec<_> = native.collect();
    if native.contains(&name) {
        return Ok(None);
    }
    if home_assistant_names.split_whitespace().any(|known| known == name) {
        return Ok(Some(name));
    }
    Err(
        match closest_spellings(name, native.into_iter().chain(home_assistant_names.split_whitespace()), 1)[..]
        {
            [near] => format!("there is no {kind} {name}; did you mean {near}?"),
            _ => format!("there is no {kind} {name}"),
        },
    )
}
