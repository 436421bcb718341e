//! An actor that panics and a task that hangs. Both are restarted, and the tree counts why.

use std::time::Duration;

use caesar_supervisors::{
    Actor, Address, Child, Context, Fault, Heartbeat, Reply, RestartPolicy, Supervisor, Tree,
};
use tokio::time::sleep;

struct Divider;

impl Actor for Divider {
    type Args = ();
    type Message = (u32, Reply<u32>);

    async fn start((): (), _: &mut Context<Self>) -> Result<Self, Fault> {
        Ok(Self)
    }

    async fn handle(&mut self, (divisor, reply): Self::Message, _: &mut Context<Self>) -> Result<(), Fault> {
        let _ = reply.send(100 / divisor);
        Ok(())
    }
}

async fn hang_after(delay: Duration, heartbeat: Heartbeat) -> Result<(), Fault> {
    heartbeat.ready();
    heartbeat.wait(sleep(delay)).await;
    std::future::pending().await
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Fault> {
    let second = Duration::from_secs(1);
    let divider = Address::new("divider", 16);
    let policy = RestartPolicy { heartbeat_timeout: second, ..RestartPolicy::default() };
    let root = Supervisor::new("root")
        .with(Child::actor::<Divider>(&divider, ()))
        .with(Child::task("poller", second, hang_after));
    let tree = Tree::start(&root, policy, |event| println!("{}: {:?}", event.actor, event.kind)).await?;

    for divisor in [0, 4] {
        println!("100 / {divisor} = {:?}", divider.call(|reply| (divisor, reply), second).await);
    }
    sleep(3 * second).await;
    for child in root.snapshot() {
        println!("{} is {} after {} restarts: {:?}", child.name, child.state, child.restarts, child.failures);
    }
    tree.shut_down(second).await;
    Ok(())
}
