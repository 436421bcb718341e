//! A plugin's process group. However CAESAR ends, the group ends with it.

use std::io;

use std::process::{ExitStatus, Stdio};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, getpriority_process, kill_process_group, prlimit, setpriority_process,
};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use super::Plugin;
use super::sandbox::Confinement;

/// Waits for its input to close, which the kernel does even after `kill -9` of CAESAR. Then it kills each
/// process that has `$1` in its environment, which finds those that left the group, and then its own group.
const CLEANUP_SCRIPT: &str = r#"trap '' HUP INT TERM; read -r _
for file in $(grep -lsF "$1" /proc/[0-9]*/environ); do pid=${file#/proc/}; kill -KILL "${pid%/*}"; done
kill -KILL 0"#;
/// Set to a new id at each start of a plugin. What the plugin starts inherits it.
const INSTANCE_ENV_VAR: &str = "CAESAR_PLUGIN_INSTANCE";
/// Lowers a plugin's CPU priority, so that a busy loop or a restart loop cannot starve the daemon.
const NICENESS: i32 = 10;

pub(super) struct Process {
    plugin_process: Child,
    /// Runs [`CLEANUP_SCRIPT`], and leads the group.
    cleanup_shell: Child,
    instance_id: String,
}

pub(super) struct Pipes {
    pub(super) stdin: ChildStdin,
    pub(super) stdout: ChildStdout,
    pub(super) stderr: ChildStderr,
}

impl Process {
    pub(super) fn spawn(
        plugin: &Plugin,
        confinement: Option<&Confinement>,
        environment: Vec<(String, String)>,
    ) -> io::Result<(Self, Pipes)> {
        let (folder, command_line) = (&plugin.folder, plugin.manifest.command.as_deref().unwrap_or_default());
        let (name, arguments) = command_line.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = match confinement {
            Some(confinement) => {
                confinement.command(&plugin.program().ok_or(io::ErrorKind::NotFound)?)?.into()
            }
            None if name.contains('/') => Command::new(folder.join(name)),
            None => Command::new(name),
        };
        let instance_id = uuid::Uuid::new_v4().simple().to_string();
        let cleanup_shell = spawn_cleanup(&instance_id, Stdio::piped())?;

        command
            .args(arguments)
            .current_dir(folder)
            .env_clear()
            .envs(inherited_env_vars())
            .envs(confinement.into_iter().flat_map(Confinement::env_vars))
            .envs(environment)
            .env(INSTANCE_ENV_VAR, &instance_id)
            .kill_on_drop(true);
        command
            .process_group(pid_of(&cleanup_shell)?.as_raw_pid())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = Self { plugin_process: command.spawn()?, cleanup_shell, instance_id };

        let pid = Some(pid_of(&process.plugin_process)?);
        let _ = getpriority_process(None)
            .and_then(|daemon_niceness| setpriority_process(pid, daemon_niceness + NICENESS));
        // A confined process sets its own limits.
        if let (None, Some(mib)) = (confinement, plugin.manifest.memory_limit_mib) {
            let bytes = Some(u64::from(mib) << 20);
            prlimit(pid, Resource::Data, Rlimit { current: bytes, maximum: bytes })?;
        }
        let Child { stdin, stdout, stderr, .. } = &mut process.plugin_process;
        let ((stdin, stdout), stderr) =
            stdin.take().zip(stdout.take()).zip(stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((process, Pipes { stdin, stdout, stderr }))
    }

    pub(super) async fn wait_for_exit(&mut self) -> io::Result<ExitStatus> {
        self.plugin_process.wait().await
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The leader has not been waited for, so the group's id cannot have passed to another.
        if let Ok(group) = pid_of(&self.cleanup_shell) {
            let _ = kill_process_group(group, Signal::KILL);
        }
        // That killed the script too, so it is run again for the processes outside the group. Tokio reaps it.
        if tokio::runtime::Handle::try_current().is_ok() {
            let _ = spawn_cleanup(&self.instance_id, Stdio::null());
        }
    }
}

fn spawn_cleanup(instance_id: &str, input: Stdio) -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", CLEANUP_SCRIPT, "sh", instance_id]).env_clear().current_dir("/").process_group(0);
    shell.stdin(input).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

fn pid_of(child: &Child) -> io::Result<Pid> {
    child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound.into())
}

fn inherited_env_vars() -> impl Iterator<Item = (std::ffi::OsString, std::ffi::OsString)> {
    let is_inherited = |name: &str| {
        matches!(name, "PATH" | "HOME" | "LANG" | "LANGUAGE" | "TZ" | "SSL_CERT_FILE" | "NODE_EXTRA_CA_CERTS")
            || name.starts_with("LC_")
    };
    std::env::vars_os().filter(move |(name, _)| name.to_str().is_some_and(is_inherited))
}
