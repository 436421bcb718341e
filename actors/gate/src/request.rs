//! One call, from its input to its verdict. An allowed call goes on to `dispatch.rs`.

use std::sync::{Arc, LazyLock};

use caesar_config::Policy;
use caesar_net::trace;
use caesar_store::{AndThen, NewAuditRow};
use caesar_types::event::{
    ApprovalRequested, Call, CallEnded, Judgement, ServiceCallFields, ServiceDenied, StoredVerdict,
    ToolDenied,
};
use caesar_types::{CALL_SERVICE, Event, Outcome, ReachedEntity, Ruling};
use chrono::Utc;
use prometheus::{IntCounterVec, register_int_counter_vec};
use serde::Serialize;
use serde_json::{Value, json};
use tracing::field::Empty;
use tracing::{Instrument, Span};

use crate::approval::{RequestApproval, SettleApproval, StoredCall};
use crate::dispatch::{Action, Dispatch};
use crate::judge::{self, Verdict};
use crate::{
    ApprovalError, CallAcceptedSender, CallResult, Gate, GateError, Origin, Preview, ResolvedCall,
    ServiceCall, ToolError, ToolErrorKind,
};

static VERDICTS_METRIC: LazyLock<IntCounterVec> = LazyLock::new(|| {
    register_int_counter_vec!("caesar_policy_decisions_total", "Verdicts on calls.", &["decision"])
        .expect("a unique name")
});

/// One tool call on its way through the gate.
pub(crate) struct Request<'a> {
    gate: &'a Gate,
    origin: &'a Arc<Origin>,
    /// The policy in force when the call arrived. A reload does not affect this call.
    policy: Arc<Policy>,
    tool: &'a str,
    input: Value,
    /// A person has approved it, and it is being judged for the second time.
    is_approved: bool,
    /// Only its verdict is wanted, so it is not counted.
    is_dry_run: bool,
    /// The ruling and its inputs, for the audit row. `None` until the call is judged.
    judgement: Option<Judgement>,
    /// Tells a run that Home Assistant has accepted the call. `Some` only for a run's own step.
    accepted_sender: Option<CallAcceptedSender>,
}

/// A call that is valid and not denied. It may still need approval.
struct CheckedCall {
    action: Action,
    verdict: Verdict,
    /// For a service call's row.
    service: Option<ServiceCallFields>,
    preview: Option<Preview>,
}

/// Why a call goes no further. Nothing has been sent.
enum Refusal {
    Denied { reason: String, row: Box<Event> },
    Failed(ToolError),
}

impl From<ToolError> for Refusal {
    fn from(error: ToolError) -> Self {
        Self::Failed(error)
    }
}

impl<'a> Request<'a> {
    pub(crate) fn new(gate: &'a Gate, origin: &'a Arc<Origin>, tool: &'a str, input: Value) -> Self {
        Self {
            gate,
            origin,
            policy: gate.policy(),
            tool,
            input,
            is_approved: false,
            is_dry_run: false,
            judgement: None,
            accepted_sender: None,
        }
    }

    pub(crate) fn with_accepted_sender(self, accepted_sender: CallAcceptedSender) -> Self {
        Self { accepted_sender: Some(accepted_sender), ..self }
    }

    pub(crate) async fn run(mut self) -> Result<CallResult, GateError> {
        let span = self.span();
        let call = async {
            match self.check().await {
                Ok(checked) if checked.verdict.ruling == Ruling::Allow => {
                    Ok(self.dispatch(checked).run(&self.gate.dispatch_pool).await?)
                }
                Ok(checked) => Err(self.request_approval(checked).await),
                Err(refusal) => Err(self.refuse(refusal).await),
            }
        };
        call.instrument(span.clone()).await.inspect_err(|_| trace::mark_failed(&span))
    }

    pub(crate) async fn dry_run(mut self) -> Result<Verdict, ToolError> {
        self.is_dry_run = true;
        match self.check().await {
            Ok(checked) => Ok(checked.verdict),
            Err(Refusal::Denied { reason, .. }) => Ok(Verdict::deny(reason)),
            Err(Refusal::Failed(error)) => Err(error),
        }
    }

    /// Judges a stored call again, and makes it only if it would still send `approved_input`.
    pub(crate) async fn run_approved(
        mut self,
        approved_input: &Value,
        settle: SettleApproval,
    ) -> Result<CallResult, ApprovalError> {
        self.is_approved = true;
        let span = self.span();
        let call = async {
            let refusal = match self.check().await {
                Ok(checked) if self.is_unchanged(&checked.action, approved_input) => {
                    return self.dispatch(checked).run_approved(settle).await;
                }
                Ok(_) => ToolErrorKind::TargetUnavailable
                    .because("its target has changed since it was asked for; ask again")
                    .into(),
                Err(refusal) => refusal,
            };
            let row = NewAuditRow::new(self.refusal_row(&refusal));
            let audit_log_id = self.gate.store.write(AndThen(settle, row)).await??;
            Err(ApprovalError::ApprovedCallFailed(match refusal {
                Refusal::Denied { reason, .. } => {
                    GateError::Denied { reason, audit_log_id: Some(audit_log_id) }
                }
                Refusal::Failed(error) => error.into(),
            }))
        };
        call.instrument(span.clone()).await.inspect_err(|_| trace::mark_failed(&span))
    }

    /// Validates the call and asks the policy. It writes nothing and sends nothing.
    async fn check(&mut self) -> Result<CheckedCall, Refusal> {
        if self.tool == CALL_SERVICE { self.check_service().await } else { self.check_tool().await }
    }

    async fn check_tool(&mut self) -> Result<CheckedCall, Refusal> {
        let verdict = judge::tool_call(&self.policy, &self.origin.policy_context, self.tool, &self.input);
        let ruling = verdict.ruling;
        self.keep_judgement(ruling, None);
        let checked = self.check_judged_tool(verdict).await;
        self.count_ruling(checked.as_ref().map_or(ruling, |checked| checked.verdict.ruling));
        checked
    }

    /// A tool that gives a preview needs approval, even if the policy allows it.
    async fn check_judged_tool(&self, mut verdict: Verdict) -> Result<CheckedCall, Refusal> {
        if verdict.ruling == Ruling::Deny {
            let row = Event::ToolDenied(ToolDenied { call: self.call_row(), reason: verdict.reason.clone() });
            return Err(Refusal::Denied { reason: verdict.reason, row: row.into() });
        }
        let registered = self.gate.catalogue().wait_for_tool(self.tool).await?;
        let input = registered.spec.check_input(self.input.clone())?;
        let preview =
            if self.is_approved { None } else { registered.tool.preview(&input, self.origin).await? };
        if preview.is_some() {
            (verdict.ruling, verdict.reason) =
                (Ruling::Confirm, "this change needs a person's approval".into());
        }
        Ok(CheckedCall { action: Action::Tool(registered, input), verdict, service: None, preview })
    }

    async fn check_service(&mut self) -> Result<CheckedCall, Refusal> {
        let mut call = ServiceCall::parse(&self.input)?;
        call.skips_missing_targets = self.origin.is_automation_step;
        judge::coerce_ranged_numbers(&self.policy, &mut call.data);
        if let Some(verdict) = judge::deny_without_resolving(&self.policy, &self.origin.policy_context, &call)
        {
            self.count_ruling(verdict.ruling);
            self.keep_judgement(verdict.ruling, None);
            return Err(self.deny_service(service_fields(&call, &call.target.entities, &verdict)));
        }
        let backend = self.gate.service_backend.clone().ok_or_else(ToolError::no_home_assistant)?;
        let resolution = backend.resolve(&call, &self.policy).await?;
        let verdict = judge::service(&self.policy, &self.origin.policy_context, &call, &resolution.reach);
        self.count_ruling(verdict.ruling);
        self.keep_judgement(verdict.ruling, Some(resolution.reach));
        let fields = service_fields(&call, &resolution.call.entity_id, &verdict);
        if verdict.ruling == Ruling::Deny {
            return Err(self.deny_service(fields));
        }
        if let Some(error) = resolution.unsendable_reason {
            return Err(error.into());
        }
        Ok(CheckedCall {
            action: Action::Service(backend, resolution.call),
            verdict,
            service: Some(fields),
            preview: None,
        })
    }

    /// Whether the action would send exactly the input that was approved.
    fn is_unchanged(&self, action: &Action, approved_input: &Value) -> bool {
        match action {
            Action::Tool(registered, input) => {
                registered.spec.check_input(approved_input.clone()).as_ref() == Ok(input)
            }
            Action::Service(_, call) => serde_json::from_value(approved_input.clone()).is_ok_and(
                |mut approved_input: ResolvedCall| {
                    judge::coerce_ranged_numbers(&self.policy, &mut approved_input.data);
                    caesar_types::to_json(approved_input) == caesar_types::to_json(call)
                },
            ),
        }
    }

    fn count_ruling(&self, ruling: Ruling) {
        let label = match ruling {
            Ruling::Deny => "denied",
            Ruling::Confirm if !self.is_approved => "needs_approval",
            Ruling::Confirm | Ruling::Allow => "allowed",
        };
        if !self.is_dry_run {
            VERDICTS_METRIC.with_label_values(&[label]).inc();
        }
    }

    /// Keeps the policy's ruling and its inputs for the call's audit row.
    fn keep_judgement(&mut self, ruling: Ruling, reach: Option<Vec<ReachedEntity>>) {
        self.judgement = Some(Judgement {
            ruling,
            initiator: self.origin.policy_context.initiator.clone(),
            limits: self.origin.policy_context.limits.clone(),
            reach,
            original_input: if self.tool == CALL_SERVICE { Some(self.input.clone()) } else { None },
            is_after_approval: self.is_approved,
        });
    }

    fn dispatch(&mut self, CheckedCall { action, verdict, service, .. }: CheckedCall) -> Dispatch {
        let dispatch = Dispatch::new(
            &self.gate.store,
            self.origin.clone(),
            self.policy.clone(),
            action,
            self.judgement.clone(),
        )
        .with_accepted_sender(self.accepted_sender.take());
        let Some(mut fields) = service else { return dispatch };
        if verdict.ruling == Ruling::Confirm {
            fields.verdict.allowed = true;
            fields.verdict.reason += ", and has it";
        }
        dispatch.with_service_fields(fields)
    }

    /// Stores the call until a person answers.
    async fn request_approval(
        &self,
        CheckedCall { action, verdict: Verdict { reason, .. }, preview, .. }: CheckedCall,
    ) -> GateError {
        let resolved_input = action.input();
        let row = ApprovalRequested {
            call: Call { input: resolved_input.clone(), ..self.call_row() },
            reason: reason.clone(),
            approval_id: String::new(),
        };
        let call = StoredCall {
            origin: Origin::clone(self.origin),
            tool: self.tool.to_owned(),
            original_input: self.input.clone(),
            resolved_input,
            reason: reason.clone(),
            preview,
        };
        let expires_at = Utc::now() + self.gate.approval_settings.lifetime;
        let stored = self.gate.store.write(RequestApproval { call, row, expires_at }).await;
        self.gate.approval_requested.notify_one();
        match stored {
            Ok(Some((approval_id, audit_log_id))) => {
                GateError::AwaitsApproval { approval_id, reason, audit_log_id }
            }
            Ok(None) => {
                self.refuse(
                    ToolErrorKind::Failed.because("too many calls are already waiting for approval").into(),
                )
                .await
            }
            Err(error) => ToolErrorKind::Offline.because(error).into(),
        }
    }

    async fn refuse(&self, refusal: Refusal) -> GateError {
        let row = NewAuditRow::new(self.refusal_row(&refusal));
        match refusal {
            Refusal::Denied { reason, .. } => {
                tracing::info!(reason, "denied a call");
                GateError::Denied { reason, audit_log_id: self.gate.store.record(row).await.ok() }
            }
            Refusal::Failed(error) => {
                self.gate.store.record_later(row);
                error.into()
            }
        }
    }

    fn deny_service(&self, service: ServiceCallFields) -> Refusal {
        let reason = service.verdict.reason.clone();
        Refusal::Denied {
            reason,
            row: Event::ServiceDenied(ServiceDenied { call: self.call_row(), service }).into(),
        }
    }

    fn refusal_row(&self, refusal: &Refusal) -> Event {
        match refusal {
            Refusal::Denied { row, .. } => Event::clone(row),
            Refusal::Failed(error) => Event::ToolCalled(CallEnded {
                success: Some(false),
                outcome: Some(Outcome::Failed),
                error: Some(error.to_string()),
                ..CallEnded::new(self.call_row())
            }),
        }
    }

    fn call_row(&self) -> Call {
        Call {
            attribution: self.origin.attribution(),
            tool: self.tool.to_owned(),
            input: self.input.clone(),
            judgement: Some(self.judgement.clone()),
        }
    }

    fn span(&self) -> Span {
        tracing::info_span!(
            target: trace::EXPORT_SPAN_TARGET,
            "execute_tool",
            otel.name = format!("execute_tool {:.64}", self.tool),
            otel.status_code = Empty,
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = self.tool,
        )
    }
}

fn service_fields(call: &ServiceCall, entity_ids: &[impl Serialize], verdict: &Verdict) -> ServiceCallFields {
    ServiceCallFields {
        domain: call.domain.clone(),
        service: call.service.clone(),
        target: json!({"entity_id": entity_ids}),
        data: call.data.clone().into(),
        verdict: StoredVerdict {
            allowed: verdict.ruling == Ruling::Allow,
            reason: verdict.reason.clone(),
            rule: verdict.rule.clone(),
        },
    }
}
