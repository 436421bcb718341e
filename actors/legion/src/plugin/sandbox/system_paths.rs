//! What every confined plugin may use of the system.

use std::path::{Path, PathBuf};

/// In `/proc`, the kernel keeps a confined process from another's memory, environment and files.
const READABLE: [&str; 10] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/proc",
    "/sys/devices/system/cpu",
    "/sys/fs/cgroup",
];

/// The rest of `/etc` may hold secrets.
const READABLE_IN_ETC: &str = "alternatives ca-certificates fonts gai.conf group host.conf hosts ld.so.cache localtime \
    mime.types npmrc nsswitch.conf os-release passwd pip.conf pki/ca-trust pki/tls/certs protocols resolv.conf services \
    ssl/cert.pem ssl/certs ssl/openssl.cnf timezone uv";

pub(super) const WRITABLE: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];

pub(super) fn readable() -> Vec<PathBuf> {
    let etc = Path::new("/etc");
    // Debian's Python reads its site settings from a folder that is named for its version.
    let python = etc
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"python"));
    let in_etc =
        READABLE_IN_ETC.split_whitespace().map(|name| etc.join(name)).chain(python.map(|entry| entry.path()));
    READABLE.into_iter().map(PathBuf::from).chain(in_etc).collect()
}

/// A program, and the libraries of the installation that it is in: a virtual environment, conda, nvm and the like.
pub(super) fn program_installation_paths(program: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for file in [program.to_owned()].into_iter().chain(program.canonicalize()) {
        if let Some(prefix) = file.parent().filter(|folder| folder.ends_with("bin")).and_then(Path::parent) {
            paths.extend(
                ["bin", "lib", "lib64", "pyvenv.cfg", "ssl", "share/zoneinfo"].map(|part| prefix.join(part)),
            );
        }
        paths.push(file);
    }
    paths
}
