//! `/openapi.json`. Each route describes itself with `#[utoipa::path]`, and this adds what they all share.

use std::sync::OnceLock;

use axum::Extension;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use utoipa::openapi::path::{Operation, ParameterBuilder, ParameterIn};
use utoipa::openapi::security::{
    ApiKey, ApiKeyValue, HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme,
};
use utoipa::openapi::{Content, Info, OpenApi, Ref, RefOr, Required, ResponseBuilder};
use utoipa::{PartialSchema, ToSchema};

use super::error::ErrorBody;

/// Each security scheme's name and description.
const BEARER_SCHEMES: [(&str, &str); 6] = [
    ("button", "The secret in one message's buttons"),
    ("owner", "CAESAR_SERVER__TOKEN, if it is set"),
    ("metrics", "CAESAR_METRICS__TOKEN, if it is set"),
    ("hook", "The trigger's bearer_token"),
    ("approval", "The secret in one approval's buttons"),
    ("plugin", "CAESAR_PLUGIN_TOKEN"),
];

/// Builds the routes' OpenAPI description. It is not called until the first request, to save memory.
#[derive(Clone)]
pub(super) struct DescribeRoutes(pub(super) fn() -> OpenApi);

/// This description
#[utoipa::path(get, path = "/openapi.json", security(()), responses((status = 200, body = Object)))]
pub(super) async fn serve(
    Extension(DescribeRoutes(describe)): Extension<DescribeRoutes>,
) -> impl IntoResponse {
    static JSON: OnceLock<String> = OnceLock::new();
    ([(CONTENT_TYPE, "application/json")], JSON.get_or_init(|| render_document(describe())).as_str())
}

fn render_document(mut api: OpenApi) -> String {
    api.info = Info::new("CAESAR", crate::VERSION);
    api.security = Some(vec![SecurityRequirement::new("owner", Vec::<String>::new())]);
    let components = api.components.get_or_insert_default();
    components.schemas.insert(ErrorBody::name().into(), ErrorBody::schema());
    for (name, description) in BEARER_SCHEMES {
        let bearer = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).description(Some(description));
        components.add_security_scheme(name, SecurityScheme::Http(bearer.build()));
    }
    let signature = ApiKey::Header(ApiKeyValue::new("X-Hub-Signature-256"));
    components.add_security_scheme("signature", SecurityScheme::ApiKey(signature));

    for (path, mut item) in std::mem::take(&mut api.paths.paths) {
        // `{*key}` is axum's way to let a parameter hold slashes.
        let path = path.replace("{*", "{");
        for operation in [&mut item.get, &mut item.post, &mut item.delete].into_iter().flatten() {
            add_shared_parts(operation, &path);
        }
        api.paths.paths.insert(path, item);
    }
    caesar_types::to_json(api).to_string()
}

fn add_shared_parts(operation: &mut Operation, path: &str) {
    // utoipa fills these with Rust function and module names, which are neither unique nor stable.
    (operation.operation_id, operation.tags) = (None, None);
    for name in path.split('/').filter_map(|segment| segment.strip_prefix('{')?.strip_suffix('}')) {
        let parameter =
            ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path).required(Required::True);
        operation
            .parameters
            .get_or_insert_default()
            .push(parameter.schema(Some(String::schema())).build().into());
    }
    for (status, response) in &mut operation.responses.responses {
        if let RefOr::T(response) = response {
            response.description = if status == "202" { "Accepted" } else { "Success" }.into();
        }
    }
    let body = Content::new(Some(Ref::from_schema_name(ErrorBody::name())));
    let error = ResponseBuilder::new().description("An error").content("application/json", body);
    operation.responses.responses.insert("default".into(), error.build().into());
}
