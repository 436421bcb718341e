//! A plugin's process group. However CAESAR ends, the group ends with it.

use std::io;
use std::path::Path;
use std::process::{ExitStatus, Stdio};

use rustix::process::{
    Pid, Resource, Rlimit, Signal, getpriority_process, kill_process_group, prlimit, setpriority_process,
};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

/// Leads the group and waits on a pipe that only CAESAR holds. The kernel closes that even after `kill -9`.
const LIFELINE: &str = "trap '' HUP INT TERM; read -r _; kill -KILL 0";
/// A plugin that spins, or that is restarted again and again, gives way to the daemon.
const NICENESS: i32 = 10;

pub(super) struct Process {
    program: Child,
    lifeline: Child,
}

pub(super) struct Pipes {
    pub(super) stdin: ChildStdin,
    pub(super) stdout: ChildStdout,
    pub(super) stderr: ChildStderr,
}

impl Process {
    pub(super) fn spawn(
        folder: &Path,
        words: &[String],
        environment: Vec<(String, String)>,
        memory_limit_mib: Option<u32>,
    ) -> io::Result<(Self, Pipes)> {
        let (name, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut lifeline = Command::new("/bin/sh");
        lifeline.args(["-c", LIFELINE]).env_clear().current_dir("/").process_group(0);
        let lifeline = lifeline.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;

        let mut command =
            if name.contains('/') { Command::new(folder.join(name)) } else { Command::new(name) };
        command
            .args(arguments)
            .current_dir(folder)
            .env_clear()
            .envs(inherited())
            .envs(environment)
            .kill_on_drop(true);
        command
            .process_group(pid_of(&lifeline)?.as_raw_pid())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut process = Self { program: command.spawn()?, lifeline };

        let pid = Some(pid_of(&process.program)?);
        let _ = getpriority_process(None).and_then(|own| setpriority_process(pid, own + NICENESS));
        if let Some(bytes) = memory_limit_mib.map(|mib| Some(u64::from(mib) << 20)) {
            prlimit(pid, Resource::Data, Rlimit { current: bytes, maximum: bytes })?;
        }
        let Child { stdin, stdout, stderr, .. } = &mut process.program;
        let ((stdin, stdout), stderr) =
            stdin.take().zip(stdout.take()).zip(stderr.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok((process, Pipes { stdin, stdout, stderr }))
    }

    pub(super) async fn exit(&mut self) -> io::Result<ExitStatus> {
        self.program.wait().await
    }
}

impl Drop for Process {
    /// The lifeline has not been waited for, so the group's id cannot have passed to another. Tokio reaps both.
    fn drop(&mut self) {
        let _ = pid_of(&self.lifeline).map(|group| kill_process_group(group, Signal::KILL));
    }
}

fn pid_of(child: &Child) -> io::Result<Pid> {
    child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)).ok_or(io::ErrorKind::NotFound.into())
}

fn inherited() -> impl Iterator<Item = (std::ffi::OsString, std::ffi::OsString)> {
    let is_plain =
        |name: &str| matches!(name, "PATH" | "HOME" | "LANG" | "LANGUAGE" | "TZ") || name.starts_with("LC_");
    std::env::vars_os().filter(move |(name, _)| name.to_str().is_some_and(is_plain))
}
