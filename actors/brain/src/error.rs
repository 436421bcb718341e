use caesar_gate::ToolError;
use caesar_llm::LlmError;
use caesar_store::StoreError;
use caesar_supervisors::CallError;

const HAS_ACTED_NOTE: &str = ". An action had already been taken, so check before asking again";

#[derive(Debug, thiserror::Error)]
pub enum BrainError {
    /// The request cannot be taken as it is, for this reason.
    #[error("{0}")]
    Invalid(&'static str),
    #[error("too many chats are in progress; try again shortly, or raise CAESAR_SERVER__MAX_CHATS")]
    TooManyChats,
    #[error("this caller's chats in progress are too large; wait for their answers")]
    ChatsTooLarge,
    #[error(
        "too many turns are waiting in this conversation; wait for their answers, or use another session_id"
    )]
    TooManyWaitingTurns,
    /// A model request failed. `has_acted` is whether an earlier tool call may have taken effect.
    #[error("{error}{}", if *has_acted { HAS_ACTED_NOTE } else { "" })]
    Model { error: LlmError, has_acted: bool },
    #[error("the model answered with nothing; try again, or use a larger model")]
    EmptyAnswer,
    #[error("the answer does not fit its structure: {0}")]
    SchemaMismatch(String),
    /// Also for an agent that the caller may not use, so that its existence is not revealed.
    #[error("there is no such agent; /v1/models lists those that you can use")]
    NoSuchAgent,
    #[error("the resolver {name} failed: {error}; mend it, or give it a default in agents.yaml")]
    Resolver { name: String, error: ToolError },
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The session's actor could not be started, or ended without an answer.
    #[error(transparent)]
    Session(#[from] CallError),
}

impl BrainError {
    /// For a person who may be listening to it. A model's failure is one short sentence, without the detail.
    pub fn user_facing_message(&self) -> String {
        match self {
            Self::Model { error, has_acted: false } => error.user_facing_message().to_owned(),
            Self::Model { error, has_acted: true } => {
                format!("{} Part of what you asked may have been done.", error.user_facing_message())
            }
            other => other.to_string(),
        }
    }
}
