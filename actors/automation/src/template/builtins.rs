//! The functions, filters, tests and methods that templates can use, here or in Home Assistant.

use std::f64::consts;
use std::sync::LazyLock;

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, Error, ErrorKind, State};

use super::operators::Operator;
use super::{entities, namespace, numbers, text, time_functions, time_methods};
use crate::value::python_format::PythonStr;
use crate::value::{self, Value};

/// The work that one render may do. A unit is about one instruction, or 64 bytes of data.
pub(super) const FUEL: u64 = 500_000;

/// The filters of Jinja's own that minijinja has, and that work alike.
const JINJA_FILTERS: &str = "attr batch capitalize count d default dictsort first format groupby indent \
    items join last length list lower map max min reject rejectattr replace reverse safe select selectattr \
    slice sort sum title trim unique upper";
const JINJA_TESTS: &str = "!= < <= == > >= boolean defined divisibleby eq equalto even false float ge \
    greaterthan gt in integer iterable le lessthan lower lt mapping ne none number odd sameas sequence \
    string true undefined upper";
const JINJA_FUNCTIONS: &str = "dict namespace range states";
/// The methods of text, lists, maps and loops that minijinja and its contrib crate have.
const JINJA_METHODS: &str = "capitalize changed count cycle endswith find format get isalnum isalpha \
    isascii isdigit islower isnumeric isspace isupper items join keys lower lstrip replace rfind rstrip \
    split splitlines startswith strip title upper values";

pub(super) const HOME_ASSISTANT_FILTERS: &str = "apply area_devices as_function base64_decode \
    base64_encode center closest combine config_entry_attr config_entry_id device_attr device_name \
    difference e entity_name escape filesizeformat flatten floor_areas floor_entities floor_id floor_name \
    forceescape from_hex integration_entities intersect issue label_areas label_description label_devices \
    label_id label_name labels md5 ord ordinal pack pprint random relative_time remap sha1 sha256 sha512 \
    shuffle state_attr_translated state_translated statistical_mode striptags symmetric_difference \
    time_since time_until timedelta_string to_json tojson truncate typeof union unpack urlencode urlize \
    version wordcount wordwrap wrap xmlattr";
pub(super) const HOME_ASSISTANT_TESTS: &str =
    "apply callable escaped filter is_device_attr is_hidden_entity set string_like test tuple";
/// The fields of a state that never reach CAESAR, most because they hold tokens.
pub(super) const HOME_ASSISTANT_FIELDS: [&str; 4] =
    ["access_token", "entity_picture", "entity_picture_local", "last_reported"];

pub(super) type Function = fn(&mut State<'_, '_>, &[Value]) -> Result<Value, Error>;

/// A name, the ways in which it can be used, and what it does.
pub(super) type Builtin = (&'static str, CallableAs, Function);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CallableAs {
    Function,
    Filter,
    Test,
    FunctionOrFilter,
    FunctionOrTest,
    FilterOrTest,
    All,
}

fn builtins() -> impl Iterator<Item = &'static Builtin> {
    [entities::BUILTINS, numbers::BUILTINS, text::BUILTINS, time_functions::BUILTINS].into_iter().flatten()
}

fn builtins_for(accepted_forms: [CallableAs; 3]) -> impl Iterator<Item = &'static Builtin> {
    builtins().filter(move |(_, callable_as, _)| {
        *callable_as == CallableAs::All || accepted_forms.contains(callable_as)
    })
}

const AS_FUNCTION: [CallableAs; 3] =
    [CallableAs::Function, CallableAs::FunctionOrFilter, CallableAs::FunctionOrTest];
const AS_FILTER: [CallableAs; 3] =
    [CallableAs::Filter, CallableAs::FunctionOrFilter, CallableAs::FilterOrTest];
const AS_TEST: [CallableAs; 3] = [CallableAs::Test, CallableAs::FunctionOrTest, CallableAs::FilterOrTest];

fn names(jinja_names: &'static str, accepted_forms: [CallableAs; 3]) -> impl Iterator<Item = &'static str> {
    jinja_names.split_whitespace().chain(builtins_for(accepted_forms).map(|(name, ..)| *name))
}

pub(super) fn filters() -> impl Iterator<Item = &'static str> {
    names(JINJA_FILTERS, AS_FILTER)
}

pub(super) fn tests() -> impl Iterator<Item = &'static str> {
    names(JINJA_TESTS, AS_TEST)
}

pub(super) fn has_function(name: &str) -> bool {
    names(JINJA_FUNCTIONS, AS_FUNCTION).any(|known| known == name)
}

pub(super) fn has_method(name: &str) -> bool {
    [JINJA_METHODS, text::METHODS, time_methods::METHODS]
        .iter()
        .flat_map(|names| names.split_whitespace())
        .any(|known| known == name)
}

/// `map('md5')` and `select('is_hidden_entity')` name a filter or a test as text, as `state_attr` does
/// a field.
pub(super) fn is_home_assistant_only_name(text: &str, source: &str) -> bool {
    let is_among = |names: &str| names.split_whitespace().any(|name| name == text);
    HOME_ASSISTANT_FIELDS.contains(&text)
        || matches!(text, "rounded" | "with_unit")
        || (source.contains("map") && is_among(HOME_ASSISTANT_FILTERS))
        || ((source.contains("select") || source.contains("reject")) && is_among(HOME_ASSISTANT_TESTS))
}

pub(super) static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut jinja = Environment::new();
    jinja.set_fuel(Some(FUEL));
    jinja.set_recursion_limit(100);
    jinja.set_formatter(|output, state, value| {
        // A list can be far longer than the fuel that made it, as `[1] * 10**8` is.
        state
            .consume_fuel(value.as_object().and_then(|object| object.enumerator_len()).unwrap_or(0) as u64)?;
        Ok(write!(output, "{}", PythonStr(value))?)
    });
    jinja.set_unknown_method_callback(text::call_method);
    let callable = |function: Function| {
        move |state: &mut State<'_, '_>, arguments: Rest<ValueOrKwargs>| {
            function(state, &arguments.into_values())
        }
    };
    for &(name, _, function) in builtins_for(AS_FUNCTION) {
        jinja.add_function(name, callable(function));
    }
    for &(name, _, function) in builtins_for(AS_FILTER) {
        jinja.add_filter(name, callable(function));
    }
    for &(name, _, function) in builtins_for(AS_TEST) {
        jinja.add_test(name, callable(function));
    }
    jinja.add_function(namespace::CHECK_FUNCTION_NAME, namespace::check_assigned_value);
    for operator in Operator::ALL {
        jinja.add_function(operator.symbol(), move |left: Value, right: Value| operator.apply(&left, &right));
    }
    for (name, constant) in [("e", consts::E), ("pi", consts::PI), ("tau", consts::TAU)] {
        jinja.add_global(name, constant);
    }
    jinja
});

/// Binds arguments to parameters as Python does, by position or by name. One that is left out is `None`.
pub(super) fn bind_arguments<const N: usize>(
    arguments: &[Value],
    parameters: [&str; N],
) -> Result<[Option<Value>; N], Error> {
    let (named, positional) = match arguments.split_last() {
        Some((last, rest)) if last.is_kwargs() => (last.clone(), rest),
        _ => (Value::UNDEFINED, arguments),
    };
    let is_parameter = |name: Value| name.as_str().is_some_and(|name| parameters.contains(&name));
    if positional.len() > N || !value::items(&named).all(is_parameter) {
        return Err(ErrorKind::TooManyArguments.into());
    }
    Ok(std::array::from_fn(|index| {
        positional
            .get(index)
            .cloned()
            .or_else(|| named.get_attr(parameters[index]).ok().filter(|value| !value.is_undefined()))
    }))
}

/// An argument that must be given, and be defined.
pub(super) fn required(argument: Option<Value>) -> Result<Value, Error> {
    match argument {
        Some(value) if value.is_undefined() => Err(ErrorKind::UndefinedError.into()),
        Some(value) => Ok(value),
        None => Err(ErrorKind::MissingArgument.into()),
    }
}

/// The one argument of a function that takes no other.
pub(super) fn single_argument(arguments: &[Value]) -> Result<Value, Error> {
    let [value] = bind_arguments(arguments, ["value"])?;
    required(value)
}

pub(super) fn invalid_operation(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidOperation, cause.into())
}

/// Leaves a case that is not built here to Home Assistant.
pub(super) fn needs_home_assistant(feature: &str) -> Error {
    Error::new(ErrorKind::UnknownMethod, feature.to_owned())
}

/// Runs a conversion that takes a `default`. With none, input that it cannot convert is an error.
pub(super) fn convert_or_default<T: Into<Value>>(
    function: &str,
    input: Option<Value>,
    default: Option<Value>,
    convert: impl FnOnce(&Value) -> Option<T>,
) -> Result<Value, Error> {
    let input = required(input)?;
    convert(&input).map(Into::into).or(default).ok_or_else(|| {
        invalid_operation(format!(
            "{function} got '{:.64}', and has no default",
            PythonStr(&input).to_string()
        ))
    })
}
