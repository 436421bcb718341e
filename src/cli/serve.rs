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
use crate::praetor::{Praetor, Purpose};
use crate::systemd;

#[derive(Args)]
pub(super) struct Listen {
    /// The address to listen on [default: CAESAR_SERVER__HOST, or 127.0.0.1]
    #[arg(long, value_parser = caesar_config::settings::parse_host)]
    host: Option<IpAddr>,
    /// [default: CAESAR_SERVER__PORT, or 8000]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
}

impl Listen {
    fn apply(&self, address: &mut SocketAddr) {
        *address = (self.host.unwrap_or(address.ip()), self.port.unwrap_or(address.port())).into();
    }
}

pub(super) async fn demo(listen: Listen) -> anyhow::Result<()> {
    let (demo, settings) = Demo::prepare(|address| listen.apply(address))?;
    run(settings, listen, async |handles| announce(demo.tour(handles).await)).await
}

/// A daemon does not end because nobody reads its output.
fn announce(text: String) {
    let _ = writeln!(std::io::stdout(), "\nCAESAR {} is up.\n\n{text}\n", crate::VERSION);
}

pub(super) async fn up(listen: Listen) -> anyhow::Result<()> {
    if !Path::new(".env").exists() && Settings::load()?.policy_path.is_none() {
        // Most likely CAESAR runs already, from another folder, and this one is to be left clean.
        let mut address = Settings::load()?.server.address;
        listen.apply(&mut address);
        TcpListener::bind(address).with_context(|| {
            format!("cannot listen on {address}; if CAESAR runs there, go to its folder, or else give --port")
        })?;
        init::write_missing(Path::new("."))?;
    }
    run(Settings::load()?, listen, async |handles| {
        let mut findings = Findings::default();
        findings.ok("api", format!("http://{}", handles.settings.server.address));
        if handles.settings.dashboard.is_some() {
            let address = handles.settings.server.local_address();
            findings.ok(
                "dashboard",
                format!("http://{address}/dashboard, with CAESAR_DASHBOARD__TOKEN from .env"),
            );
        }
        check::files(&handles.settings, &mut findings);
        doctor::services(&handles.settings, &mut findings).await;
        let next = match findings.has_failed() {
            true => "Mend what is marked, stop with Ctrl-C, and run `caesar up` again.",
            false => "In another terminal, in this folder, try: caesar chat \"which lights are on?\"",
        };
        announce(format!("{findings}\n\n{next}"));
    })
    .await
}

pub(super) async fn serve(listen: Listen) -> anyhow::Result<()> {
    run(Settings::load()?, listen, async |_| ()).await
}

async fn run(
    mut settings: Settings,
    listen: Listen,
    once_up: impl AsyncFnOnce(&Handles),
) -> anyhow::Result<()> {
    listen.apply(&mut settings.server.address);
    settings.server.check_exposure()?;
    let _log = crate::logging::start(&settings)?;
    check::warnings(&settings).for_each(|warning| tracing::warn!("{warning}"));

    let signals = Signals::listen()?;
    let praetor = Praetor::boot(settings, Purpose::Serve).await?;
    let handles = praetor.handles.clone();
    tracing::info!(address = %handles.settings.server.address, version = crate::VERSION, "listening");
    systemd::tell(NotifyState::Ready);
    let stop = async {
        signals.until_stop(once_up(&handles), async || Ok(handles.reloader.reload().await.map(drop)?)).await;
        systemd::tell(NotifyState::Stopping);
    };
    praetor.run(stop).await
}

pub(super) async fn migrate() -> anyhow::Result<()> {
    let database = Settings::load()?.database;
    let (_, migrated) = Store::open(&database).await?;
    let state = if migrated.from == SCHEMA_VERSION { "already" } else { "now" };
    say!("{} is {state} at schema {SCHEMA_VERSION}.", database.path.display());
    if let Some(backup) = migrated.backup {
        say!("The old database is kept as {}.", backup.display());
    }
    Ok(())
}
