//! Enters the sandbox. This runs in the plugin's own process, just before its program.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use rustix::process::{Resource, Rlimit, getrlimit, getuid, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

use super::{Confinement, system_paths};

/// The newest whose rights on files have been looked at. An older kernel enforces what it can.
const LANDLOCK_FS_ABI: ABI = ABI::V9;

/// What a sandbox cannot stop on this machine, in words.
pub fn unenforceable_restrictions() -> Vec<&'static str> {
    let strict_ruleset = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    if strict_ruleset().handle_access(AccessFs::ReadFile).is_err() {
        return vec![
            "anything, since Landlock is missing from the kernel, switched off, or blocked by a container",
        ];
    }
    let restrictions = [
        (strict_ruleset().handle_access(AccessFs::Truncate).is_err(), "emptying a file, before Linux 6.2"),
        (strict_ruleset().handle_access(AccessNet::ConnectTcp).is_err(), "TCP, before Linux 6.7"),
        (strict_ruleset().scope(Scope::Signal).is_err(), "signals to other processes, before Linux 6.12"),
        (
            strict_ruleset().handle_access(AccessFs::from_all(LANDLOCK_FS_ABI)).is_err(),
            "connections to Unix sockets, on this kernel",
        ),
        (getuid().is_root(), "a plugin from passing max_processes, since CAESAR runs as root"),
    ];
    restrictions
        .into_iter()
        .filter(|(is_missing, _)| *is_missing)
        .map(|(_, restriction)| restriction)
        .collect()
}

/// Confines this process, and replaces it with the command. It returns only if that fails.
pub fn confine_and_run(
    confinement_json: &str,
    program: &OsString,
    arguments: &[OsString],
) -> io::Result<Infallible> {
    let confinement: Confinement = serde_json::from_str(confinement_json)?;
    for path in confinement.writable_paths.iter().filter(|path| !path.exists()) {
        eprintln!("{} does not exist, so the sandbox cannot allow it", path.display());
    }
    lower_limit(Resource::Data, u64::from(confinement.memory_limit_mib) << 20)?;
    // The kernel counts every thread of the user against this limit.
    lower_limit(Resource::Nproc, threads_of_this_user() + u64::from(confinement.max_processes))?;
    apply_landlock(&confinement).map_err(io::Error::other)?;
    // Root's capabilities would get round Landlock. It has set no_new_privs, so they cannot come back.
    if !capabilities(None)?.permitted.is_empty() {
        let none = CapabilitySet::empty();
        set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    }
    Err(Command::new(program).args(arguments).exec())
}

fn apply_landlock(confinement: &Confinement) -> Result<(), RulesetError> {
    let mut ruleset = Ruleset::default()
        .handle_access(AccessFs::from_all(LANDLOCK_FS_ABI))?
        .scope(Scope::from_all(ABI::V6))?;
    if confinement.allowed_tcp_ports.is_some() {
        ruleset = ruleset.handle_access(AccessNet::from_all(ABI::V4))?;
    }
    let readable = system_paths::readable().into_iter().chain(confinement.readable_paths.clone());
    let writable =
        system_paths::WRITABLE.map(PathBuf::from).into_iter().chain(confinement.writable_paths.clone());
    let ports = confinement
        .allowed_tcp_ports
        .iter()
        .flatten()
        .map(|&port| Ok::<_, RulesetError>(NetPort::new(port, AccessNet::ConnectTcp)));
    ruleset
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(LANDLOCK_FS_ABI)))?
        .add_rules(path_beneath_rules(writable, AccessFs::from_all(LANDLOCK_FS_ABI)))?
        .add_rules(ports)?
        .restrict_self()
        .map(drop)
}

fn lower_limit(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = Some(getrlimit(resource).maximum.map_or(limit, |maximum| maximum.min(limit)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}

fn threads_of_this_user() -> u64 {
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let user_processes =
        processes.filter(|process| process.metadata().is_ok_and(|folder| folder.uid() == getuid().as_raw()));
    user_processes
        .filter_map(|process| process.path().join("task").read_dir().ok())
        .map(|threads| threads.count() as u64)
        .sum()
}
