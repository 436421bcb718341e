//! The actor that all of memory's background work runs in. With nothing to do, it does not stir.

use std::convert::Infallible;
use std::marker::PhantomData;
use std::time::Duration;

use caesar_store::{AuditId, Memo, StoreError};
use caesar_supervisors::{Actor, Address, Child, Context, Fault};
use tokio::time::{sleep, timeout};

use crate::Memory;

pub(crate) trait Chore: Clone + Send + Sync + 'static {
    const NAME: &'static str;

    /// How long work gathers before it is begun.
    fn delay(&self, memory: &Memory) -> Duration;
    /// Whether a new row of this type means work.
    fn is_woken_by(&self, memory: &Memory, event_type: &str) -> bool;
    /// Does all that there is, and says when to look again if no row comes first.
    fn catch_up(&self, memory: &Memory) -> impl Future<Output = Result<Duration, Fault>> + Send;
}

pub(crate) fn chore<C: Chore>(memory: &Memory, chore: C) -> Child {
    Child::actor::<Keeper<C>>(&Address::new(C::NAME, 1), (memory.clone(), chore))
}

struct Keeper<C>(PhantomData<C>);

impl<C: Chore> Actor for Keeper<C> {
    type Args = (Memory, C);
    type Message = Infallible;

    async fn start((memory, chore): Self::Args, context: &mut Context<Self>) -> Result<Self, Fault> {
        context.spawn(async move {
            loop {
                sleep(chore.delay(&memory)).await;
                let mut feed = memory.store.feed();
                let rest = chore.catch_up(&memory).await?;
                let woken = async {
                    while feed.recv().await.is_ok_and(|row| !chore.is_woken_by(&memory, &row.event_type)) {}
                };
                let _ = timeout(rest, woken).await;
            }
        });
        Ok(Self(PhantomData))
    }

    async fn handle(&mut self, never: Infallible, _: &mut Context<Self>) -> Result<(), Fault> {
        match never {}
    }
}

const CURSORS: &str = "cursor";

/// The last audit row that a chore has dealt with.
pub(crate) async fn cursor(memory: &Memory, chore: &str) -> Result<AuditId, StoreError> {
    Ok(memory.store.reader().memos(CURSORS).await?.remove(chore).unwrap_or_default())
}

pub(crate) fn move_cursor(chore: &str, to: impl serde::Serialize) -> Memo {
    Memo::set(CURSORS, chore, to)
}
