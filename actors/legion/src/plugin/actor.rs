//! `legion.<worker_id>` for a plugin. Each start is one load attempt, and writes one row.

use std::sync::Arc;
use std::time::Duration;

use caesar_gate::{Effect, Failure, ToolSpec};
use caesar_supervisors::{Actor, Cause, Context, Fault};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::session::{Client, Session, ToolInfo};
use super::{Guest, Host, Plugin, Reason, Rejection};
use crate::roster::{Call, Member, Offer};
use crate::tool::{object_schema, tool_name};

const PING_EVERY: Duration = Duration::from_secs(30);
/// Long enough for the session's own end to give the better reason.
const POST_MORTEM: Duration = Duration::from_millis(300);

#[derive(Clone)]
pub(super) struct Launch {
    pub(super) host: Host,
    pub(super) plugin: Arc<Plugin>,
    pub(super) member: Member,
    pub(super) start_timeout: Duration,
}

pub(super) struct PluginActor {
    /// Each call in flight holds a clone, which is how the pinger knows of them.
    client: Arc<Client>,
    id: String,
    call_timeout: Duration,
    /// Its token is good while this is held.
    _guest: Arc<Guest>,
}

impl Actor for PluginActor {
    type Args = Launch;
    type Message = Call;

    async fn start(launch: Launch, context: &mut Context<Self>) -> Result<Self, Fault> {
        let Launch { host, plugin, member, start_timeout } = launch;
        let (guest, environment) = host.welcome(&plugin);
        let loaded = Session::open(&plugin, environment, start_timeout).await;
        let loaded = loaded.and_then(|session| Ok((offers(&plugin, &session.tools)?, session)));
        let (offers, Session { client, end, .. }) = loaded.map_err(|rejection| {
            host.reject(&member.id, &rejection);
            if rejection.reason == Reason::FactoryError {
                Fault::error(rejection)
            } else {
                Fault::parked(rejection)
            }
        })?;
        let row = json!({"entry_point": member.id, "version": member.version, "capabilities": plugin.manifest.capabilities});
        host.camp.audit("plugin.load.succeeded", row);

        let (client, call_timeout, id) =
            (Arc::new(client), plugin.manifest.call_timeout(), member.id.clone());
        host.camp.enlist(Member { offers, ..member });
        context.spawn(async move { Err(Fault::error(end.await)) });
        context.spawn(keep_pinging(client.clone(), call_timeout));
        Ok(Self { client, id, call_timeout, _guest: guest })
    }

    async fn handle(
        &mut self,
        Call { capability, input, reply }: Call,
        context: &mut Context<Self>,
    ) -> Result<(), Fault> {
        let (client, id, limit) = (self.client.clone(), self.id.clone(), self.call_timeout);
        context.serve(async move {
            let (cause, why) = match timeout(limit, client.call(capability, input)).await {
                Ok(Ok(answer)) => {
                    let _ = reply.send(answer);
                    return Ok(());
                }
                Ok(Err(_)) => {
                    sleep(POST_MORTEM).await;
                    (Cause::Error, "its connection failed during a call".to_owned())
                }
                Err(_) => (Cause::Deadline, format!("it did not answer within {limit:?}")),
            };
            let _ =
                reply.send(Err(Failure::Unknown.because(format!("{id} is being restarted, because {why}"))));
            Err(Fault::crash(cause, why))
        });
        Ok(())
    }
}

fn offers(plugin: &Plugin, tools: &[ToolInfo]) -> Result<Vec<Offer>, Rejection> {
    let offer = |capability: &String| {
        let tool = tools.iter().find(|tool| tool.name == *capability).ok_or_else(|| {
            let listed: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
            Reason::IdentityMismatch
                .because(format!("it declares {capability}, but its tools are [{}]", listed.join(", ")))
        })?;
        let effect = if tool.is_read_only { Effect::Reads } else { Effect::Acts };
        let spec = ToolSpec::new(
            &tool_name(capability),
            effect,
            &tool.description,
            object_schema(tool.input_schema.clone()),
        );
        Ok(Offer { capability: capability.clone(), spec: Arc::new(spec) })
    };
    plugin.manifest.capabilities.iter().map(offer).collect()
}

/// A busy plugin is left alone: it may do one thing at a time, and its calls have deadlines of their own.
async fn keep_pinging(client: Arc<Client>, limit: Duration) -> Result<(), Fault> {
    loop {
        sleep(PING_EVERY.min(2 * limit)).await;
        let is_idle = Arc::strong_count(&client) <= 2;
        if is_idle && timeout(limit, client.ping()).await != Ok(true) {
            return Err(Fault::crash(Cause::Deadline, format!("it did not answer a ping within {limit:?}")));
        }
    }
}
