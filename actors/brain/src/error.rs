use caesar_llm::LlmError;
use caesar_store::StoreError;
use caesar_supervisors::CallError;

const HAS_ACTED: &str = ". An action had already been taken, so check before asking again";

#[derive(Debug, thiserror::Error)]
pub enum BrainError {
    #[error("{0}")]
    Invalid(&'static str),
    #[error("too many chats are in progress; try again shortly, or raise CAESAR_SERVER__MAX_CHATS")]
    Busy,
    #[error("{error}{}", if *has_acted { HAS_ACTED } else { "" })]
    Model { error: LlmError, has_acted: bool },
    #[error("the model answered with nothing; try again, or use a larger model")]
    Silent,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Session(#[from] CallError),
}
