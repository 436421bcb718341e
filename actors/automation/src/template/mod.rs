//! Home Assistant's templates, on minijinja. One that needs what is not built here is left to Home Assistant.

mod builtins;
mod compile;
mod entities;
mod namespace;
mod numbers;
mod operators;
mod syntax;
mod text;
mod time_functions;
mod time_methods;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use caesar_types::EntityId;
use chrono::{DateTime, Utc};
use minijinja::value::Object;
use minijinja::{AutoEscape, ErrorKind, State, machinery};
use parking_lot::Mutex;

use self::builtins::ENVIRONMENT;
use self::compile::RenderedBy;
use crate::House;
use crate::value::{Value, Variables};

const MAX_OUTPUT_BYTES: usize = 256 << 10;
/// The name under which functions find the [`RenderContext`]. No template can spell it.
const RENDER_CONTEXT_KEY: &str = "<rendering>";

/// A template's source, known to be valid. It is compiled for each render, which takes microseconds and
/// saves kilobytes for each template.
#[derive(Debug, Clone)]
pub(crate) struct Template {
    pub(crate) source: Arc<str>,
    /// What it uses that only Home Assistant has, if anything.
    pub(crate) unsupported_feature: Option<Arc<str>>,
}

pub(crate) enum RenderError {
    /// It turned out to use something that is not built here.
    NotNative,
    Failed(String),
}

/// What a render read. Its output can change only when one of these does.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct TemplateReads {
    pub(crate) entities: BTreeSet<EntityId>,
    pub(crate) domains: BTreeSet<String>,
    pub(crate) all_entities: bool,
    pub(crate) registries: bool,
    pub(crate) clock: bool,
}

impl TemplateReads {
    pub(crate) fn needs_house(&self) -> bool {
        !self.entities.is_empty() || !self.domains.is_empty() || self.all_entities || self.registries
    }
}

/// One render in progress. It is the template's root object.
struct RenderContext {
    variables: Variables,
    house: Arc<House>,
    now: DateTime<Utc>,
    reads: Mutex<TemplateReads>,
}

pub(crate) fn is_template(text: &str) -> bool {
    ["{{", "{%", "{#"].iter().any(|opening| text.contains(opening))
}

impl Template {
    pub(crate) fn new(source: &str) -> Result<Self, String> {
        let unsupported_feature = match compile::rendered_by(source)? {
            RenderedBy::Native => None,
            RenderedBy::OnlyHomeAssistant(feature) => Some(feature.into()),
        };
        Ok(Self { source: source.into(), unsupported_feature })
    }

    /// The output is trimmed.
    pub(crate) fn render(
        &self,
        variables: &Variables,
        house: &Arc<House>,
        now: DateTime<Utc>,
    ) -> (Result<String, RenderError>, TemplateReads) {
        let render_context = Arc::new(RenderContext {
            variables: variables.clone(),
            house: house.clone(),
            now,
            reads: Mutex::default(),
        });
        let output = match compile_and_evaluate(&self.source, Value::from_dyn_object(render_context.clone()))
        {
            Ok(output) if output.len() > MAX_OUTPUT_BYTES => {
                Err(RenderError::Failed("a template's output is over 256 KiB".into()))
            }
            Ok(output) => Ok(output.trim().to_owned()),
            Err(error) => Err(to_render_error(&error)),
        };
        let reads = std::mem::take(&mut *render_context.reads.lock());
        (output, reads)
    }
}

fn compile_and_evaluate(source: &str, root: Value) -> Result<String, minijinja::Error> {
    let (mut instructions, mut output) = (compile::with_python_operators(source)?, String::new());
    namespace::insert_assignment_checks(&mut instructions);
    machinery::eval(
        &ENVIRONMENT,
        &instructions,
        root,
        &BTreeMap::new(),
        &mut machinery::make_string_output(&mut output),
        AutoEscape::None,
    )?;
    Ok(output)
}

fn to_render_error(error: &minijinja::Error) -> RenderError {
    let cause = match error.detail() {
        Some(detail) => format!("{detail:.300}"),
        None => error.kind().to_string(),
    };
    match error.kind() {
        ErrorKind::UnknownFilter
        | ErrorKind::UnknownTest
        | ErrorKind::UnknownFunction
        | ErrorKind::UnknownMethod
        | ErrorKind::TooManyArguments => RenderError::NotNative,
        ErrorKind::OutOfFuel => RenderError::Failed("a template did too much work, and was stopped".into()),
        _ => RenderError::Failed(format!("a template failed: {cause}")),
    }
}

impl RenderContext {
    fn of(state: &State<'_, '_>) -> Arc<Self> {
        state
            .lookup(RENDER_CONTEXT_KEY)
            .and_then(|root| root.downcast_object())
            .expect("every render has this root")
    }
}

impl std::fmt::Debug for RenderContext {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(RENDER_CONTEXT_KEY)
    }
}

impl Object for RenderContext {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        match (key.as_str()?, self.variables.get(key.as_str()?)) {
            (RENDER_CONTEXT_KEY, _) => Some(Value::from_dyn_object(self.clone())),
            (_, Some(variable)) => Some(variable.clone()),
            ("states", None) => {
                Some(Value::from_object(entities::States { render_context: self.clone(), domain: None }))
            }
            _ => None,
        }
    }
}
