//! `up`, `praetor serve` and `praetor migrate`.

use std::io::Write;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::Path;

use anyhow::Context;
use caesar_config::Settings;
use caesar_store::{SCHEMA_VERSION, Store};
use clap::Args;
use sd_notify::NotifyState;

use super::demo::Demo;
use super::findings::Findings;
use super::signals::Signals;
use super::{check, doctor, init};
use crate::handles::Handles;
use crate::praetor::{BootMode, Praetor};
use crate::systemd;

#[derive(Args)]
pub(super) struct ListenArgs {
    /// The address to listen on [default: CAESAR_SERVER__HOST, or 127.0.0.1]
    #[arg(long, value_parser = caesar_config::settings::parse_host)]
    host: Option<IpAddr>,
    /// [default: CAESAR_SERVER__PORT, or 8000]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
}

impl ListenArgs {
    fn override_address(&self, address: &mut SocketAddr) {
        *address = (self.host.unwrap_or(address.ip()), self.port.unwrap_or(address.port())).into();
    }
}

pub(super) async fn demo(listen: ListenArgs) -> anyhow::Result<()> {
    let (demo, settings) = Demo::prepare(|address| listen.override_address(address))?;
    run_daemon(settings, listen, async |handles| print_banner(demo.start_and_send_samples(handles).await))
        .await
}

/// Ignores a write error, so that a closed standard output does not stop the daemon.
fn print_banner(text: String) {
    let _ = writeln!(std::io::stdout(), "\nCAESAR {} is up.\n\n{text}\n", crate::VERSION);
}

pub(super) async fn up(listen: ListenArgs) -> anyhow::Result<()> {
    if !Path::new(".env").exists() && Settings::load()?.policy_path.is_none() {
        // If the port is taken, CAESAR probably runs from another folder, so write no files in this one.
        let mut address = Settings::load()?.server.address;
        listen.override_address(&mut address);
        TcpListener::bind(address).with_context(|| {
            format!("cannot listen on {address}; if CAESAR runs there, go to its folder, or else give --port")
        })?;
        init::write_missing_files(Path::new("."))?;
    }
    run_daemon(Settings::load()?, listen, async |handles| {
        let mut findings = Findings::default();
        findings.ok("api", format!("http://{}", handles.settings.server.address));
        if handles.settings.dashboard.is_some() {
            let address = handles.settings.server.local_address();
            findings.ok(
                "dashboard",
                format!("http://{address}/dashboard, with CAESAR_DASHBOARD__TOKEN from .env"),
            );
        }
        check::check_files(&handles.settings, &mut findings);
        doctor::probe_services(&handles.settings, &mut findings).await;
        let next_step = if findings.has_failed() {
            "Mend what is marked, stop with Ctrl-C, and run `caesar up` again."
        } else {
            "In another terminal, in this folder, try: caesar chat \"which lights are on?\""
        };
        print_banner(format!("{findings}\n\n{next_step}"));
    })
    .await
}

pub(super) async fn serve(listen: ListenArgs) -> anyhow::Result<()> {
    run_daemon(Settings::load()?, listen, async |_| ()).await
}

async fn run_daemon(
    mut settings: Settings,
    listen: ListenArgs,
    on_ready: impl AsyncFnOnce(&Handles),
) -> anyhow::Result<()> {
    listen.override_address(&mut settings.server.address);
    settings.server.require_token_unless_loopback()?;
    let _log = crate::logging::start(&settings)?;
    check::settings_warnings(&settings).for_each(|warning| tracing::warn!("{warning}"));

    let signals = Signals::listen()?;
    let praetor = Praetor::boot(settings, BootMode::Serve).await?;
    let handles = praetor.handles.clone();
    tracing::info!(address = %handles.settings.server.address, version = crate::VERSION, "listening");
    systemd::notify(NotifyState::Ready);
    let stop = async {
        signals
            .handle_until_stop(on_ready(&handles), async || Ok(handles.reloader.reload().await.map(drop)?))
            .await;
        systemd::notify(NotifyState::Stopping);
    };
    praetor.run(stop).await
}

pub(super) async fn migrate() -> anyhow::Result<()> {
    let database = Settings::load()?.database;
    let (_, migrated) = Store::open(&database).await?;
    let state = if migrated.from_version == SCHEMA_VERSION { "already" } else { "now" };
    print_line!("{} is {state} at schema {SCHEMA_VERSION}.", database.path.display());
    if let Some(backup) = migrated.backup {
        print_line!("The old database is kept as {}.", backup.display());
    }
    Ok(())
}
