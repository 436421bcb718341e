//! Exports spans over OTLP. None of this runs until an endpoint is set.

use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use caesar_config::settings::Tracing;
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio::runtime::Handle;
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::registry::LookupSpan;

const EXPORT_TIMEOUT: Duration = Duration::from_secs(10);
const SHUTDOWN_EXPORT_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) struct TraceExporter(SdkTracerProvider);

impl TraceExporter {
    pub(crate) fn start(settings: &Tracing) -> anyhow::Result<Self> {
        let headers = settings.headers.iter().map(|(name, value)| (name.clone(), value.expose().to_owned()));
        let exporter = SpanExporter::builder()
            .with_http()
            .with_http_client(ExportClient(Handle::current()))
            .with_endpoint(settings.url.as_str())
            .with_headers(headers.collect());
        let resource = Resource::builder()
            .with_service_name(settings.service_name.clone().unwrap_or_else(|| "caesar".into()))
            .with_attribute(KeyValue::new("service.version", crate::VERSION));
        let exporter = exporter.build().context("cannot export traces; check the OTEL_* variables")?;
        Ok(Self(
            SdkTracerProvider::builder()
                .with_batch_exporter(exporter)
                .with_resource(resource.build())
                .build(),
        ))
    }

    /// Exports only CAESAR's own spans. Log lines are left out, because they can hold users' messages.
    pub(crate) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(&self) -> impl Layer<S> + use<S> {
        let is_caesar_span = |metadata: &Metadata<'_>| {
            let target = metadata.target();
            metadata.is_span()
                && *metadata.level() <= Level::INFO
                && (target == caesar_net::trace::EXPORT_SPAN_TARGET || target.starts_with("caesar"))
        };
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("caesar"));
        layer
            .with_location(false)
            .with_threads(false)
            .with_tracked_inactivity(false)
            .with_filter(filter_fn(is_caesar_span))
    }
}

impl Drop for TraceExporter {
    fn drop(&mut self) {
        let _ = self.0.shutdown_with_timeout(SHUTDOWN_EXPORT_TIMEOUT);
    }
}

/// Sends the collector an export with no spans in it.
pub(crate) async fn probe(settings: &Tracing) -> Result<&'static str, String> {
    let request =
        caesar_net::client().post(settings.url.clone()).header("content-type", "application/x-protobuf");
    let request =
        settings.headers.iter().fold(request, |request, (name, value)| request.header(name, value.expose()));
    let failure = match request.header("content-length", 0).timeout(EXPORT_TIMEOUT).send().await {
        Ok(response) if response.status().is_success() => return Ok("the collector accepts them"),
        Ok(response) => format!("the collector answered {}", response.status()),
        Err(error) => format!("the collector cannot be reached: {}", caesar_net::describe_error(&error)),
    };
    Err(format!("{failure}; check the OTEL_* variables"))
}

/// The SDK exports from a thread of its own, which borrows the daemon's client and runtime.
#[derive(Debug)]
struct ExportClient(Handle);

#[async_trait]
impl HttpClient for ExportClient {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let mut request = reqwest::Request::try_from(request)?;
        *request.timeout_mut() = Some(EXPORT_TIMEOUT);
        let sent = self.0.spawn(async { caesar_net::client().execute(request).await }).await?;
        let sent = sent.inspect_err(|error| {
            tracing::warn!(cause = caesar_net::describe_error(error), "cannot export traces")
        });
        let status = sent?.status();
        if !status.is_success() {
            tracing::warn!(%status, "the collector refused traces");
        }
        Ok(Response::builder().status(status).body(Bytes::new())?)
    }
}
