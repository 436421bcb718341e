//! A dynamic supervisor of temporary actors: capped, counted under one name, and never restarted.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use ractor::{Actor, ActorCell, ActorProcessingErr, ActorRef, SupervisionEvent};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio_util::task::AbortOnDropHandle;

use crate::node::Node;
use crate::tree::Observer;
use crate::{CallError, Child, EventKind, Fault, Heartbeat, NotSentReason, State};

/// How long work waits for the pool to be running. Only a pool that is restarting makes it wait.
const READY_DEADLINE: Duration = Duration::from_secs(5);

/// Runs each piece of work as an actor of its own. An orderly stop waits for those that are running.
#[derive(Clone)]
pub struct Pool {
    node: Arc<Node>,
    slots: Arc<Semaphore>,
    capacity: u32,
    /// Set while the pool stops: running work may finish, and new work is refused.
    draining: Arc<AtomicBool>,
}

impl Pool {
    pub fn new(name: &str, capacity: u32) -> Self {
        let slots = Arc::new(Semaphore::new(capacity as usize));
        Self { node: Node::new(name), slots, capacity, draining: Arc::default() }
    }

    /// Runs `work`, and kills it if the caller stops waiting.
    pub fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> impl Future<Output = Result<T, CallError>> {
        let spawned = self.spawn(work.boxed());
        async move {
            let (cell, result) = spawned.await?;
            let _kill_on_drop = KillOnDrop(cell);
            result.await.map_err(|_| self.unknown_outcome())
        }
    }

    /// Runs `work` to its end, whether or not the caller keeps waiting.
    pub fn run_detached<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> impl Future<Output = Result<T, CallError>> {
        let spawned = self.spawn(work.boxed());
        async move { spawned.await?.1.await.map_err(|_| self.unknown_outcome()) }
    }

    /// `work` is boxed, because each `async fn` that took it by value would grow by its size.
    async fn spawn<T: Send + 'static>(
        &self,
        work: BoxFuture<'static, T>,
    ) -> Result<(ActorCell, oneshot::Receiver<T>), CallError> {
        self.node.ready(READY_DEADLINE).await?;
        let stopped = || self.node.not_sent_error(self.node.unavailable_reason(State::Stopped));
        if self.draining.load(Relaxed) {
            return Err(stopped());
        }
        let pool = self.node.cell().ok_or_else(stopped)?;
        let slot = PoolSlot::take(self).ok_or_else(|| self.node.not_sent_error(NotSentReason::Full))?;
        let (done, result) = oneshot::channel();
        let work = async move {
            let output = work.await;
            drop(slot);
            let _ = done.send(output);
        };
        let (actor, _) = TemporaryActor::spawn_linked(None, TemporaryActor, work.boxed(), pool)
            .await
            .map_err(|_| stopped())?;
        Ok((actor.get_cell(), result))
    }

    fn unknown_outcome(&self) -> CallError {
        CallError::Unknown { actor: self.node.name.clone() }
    }
}

impl From<Pool> for Child {
    fn from(pool: Pool) -> Self {
        Self::new(pool.node.clone(), move |start_args| PoolSupervisor {
            pool: pool.clone(),
            observer: start_args.observer,
            heartbeat: start_args.heartbeat,
        })
    }
}

/// One unit of the pool's capacity, held while a piece of work runs.
struct PoolSlot {
    node: Arc<Node>,
    _permit: OwnedSemaphorePermit,
}

impl PoolSlot {
    fn take(pool: &Pool) -> Option<Self> {
        let permit = pool.slots.clone().try_acquire_owned().ok()?;
        pool.node.mailbox_depth.fetch_add(1, Relaxed);
        Some(Self { node: pool.node.clone(), _permit: permit })
    }
}

impl Drop for PoolSlot {
    fn drop(&mut self) {
        self.node.mailbox_depth.fetch_sub(1, Relaxed);
    }
}

struct KillOnDrop(ActorCell);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill();
    }
}

/// The parent of a pool's actors.
struct PoolSupervisor {
    pool: Pool,
    observer: Observer,
    heartbeat: Heartbeat,
}

impl Actor for PoolSupervisor {
    /// The only message is the heartbeat's tick.
    type Msg = ();
    type State = AbortOnDropHandle<()>;
    type Arguments = ();

    async fn pre_start(&self, myself: ActorRef<()>, (): ()) -> Result<Self::State, ActorProcessingErr> {
        self.pool.draining.store(false, Relaxed);
        Ok(self.heartbeat.spawn_ticker(myself, || ()))
    }

    async fn handle(&self, _: ActorRef<()>, (): (), _: &mut Self::State) -> Result<(), ActorProcessingErr> {
        self.heartbeat.beat().await;
        Ok(())
    }

    async fn handle_supervisor_evt(
        &self,
        _: ActorRef<()>,
        event: SupervisionEvent,
        _: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        if let SupervisionEvent::ActorFailed(_, error) = event
            && let Fault::Crashed(crash) = Fault::from_ractor(error)
        {
            self.pool.node.set_last_error(&crash);
            self.pool.node.count_failure(crash.cause);
            self.observer.publish(&self.pool.node, EventKind::Crashed(crash));
        }
        Ok(())
    }

    async fn post_stop(&self, _: ActorRef<()>, _: &mut Self::State) -> Result<(), ActorProcessingErr> {
        self.pool.draining.store(true, Relaxed);
        drop(self.pool.slots.acquire_many(self.pool.capacity).await?);
        Ok(())
    }
}

struct TemporaryActor;

impl Actor for TemporaryActor {
    type Msg = ();
    type State = Option<BoxFuture<'static, ()>>;
    type Arguments = BoxFuture<'static, ()>;

    async fn pre_start(
        &self,
        _: ActorRef<()>,
        work: Self::Arguments,
    ) -> Result<Self::State, ActorProcessingErr> {
        Ok(Some(work))
    }

    async fn post_start(
        &self,
        myself: ActorRef<()>,
        work: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        if let Some(work) = work.take() {
            work.await;
        }
        myself.stop(None);
        Ok(())
    }
}
