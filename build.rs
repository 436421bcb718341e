//! Has the linker put the code that a daemon runs side by side. The kernel maps a binary 64 KiB at a time,
//! so code that is scattered costs several times its size in memory. `link/order_code.py` writes the list.

use std::env::var;
use std::process::Command;

fn main() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/link/code-order.ld");
    println!("cargo::rerun-if-changed={script}");
    // Another linker, such as mold, may not take this kind of script.
    let has_usual_linker = !var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default().contains("link");
    let is_native_linux = cfg!(all(target_os = "linux", target_env = "gnu")) && var("HOST") == var("TARGET");
    if var("PROFILE").is_ok_and(|profile| profile == "release") && is_native_linux && has_usual_linker {
        println!("cargo::rustc-link-arg-bins=-T{script}");
        // It spares 1.5 MiB of relocations, and an older C library could not load the result.
        if glibc_version().is_some_and(|version| version >= (2, 36)) {
            println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
        }
    }
}

fn glibc_version() -> Option<(u32, u32)> {
    let printed =
        String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = printed.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
