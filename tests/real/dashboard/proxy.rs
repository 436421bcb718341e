//! The dashboard behind nginx, under a prefix: as any proxy serves it, and as Home Assistant's ingress does.

use super::daemon;
use crate::browser::{Browser, ENTER};
use crate::house::{self, BED};
use crate::server::Server;
use crate::support::{DASHBOARD_TOKEN, Daemon, free_port, request};

const PREFIX: &str = "/api/hassio_ingress/Zm9v";

/// Like ingress, it strips the prefix, connects from an address of its own, and rewrites nothing in a reply.
async fn nginx(daemon: &Daemon, port: u16) -> Server {
    let locations = format!(
        "location = /panel {{ default_type text/html; return 200 '<iframe src=\"{PREFIX}/\" width=1200 height=800></iframe>'; }}
        location {PREFIX}/ {{
            proxy_pass {}/; proxy_redirect off; proxy_bind 127.0.0.2; proxy_http_version 1.1;
            proxy_set_header X-Ingress-Path {PREFIX}; proxy_set_header X-Forwarded-Host $http_host;
        }}",
        daemon.url
    );
    crate::server::nginx(&daemon.path("nginx"), port, &locations).await
}

#[tokio::test]
async fn it_works_under_a_prefix_and_says_when_the_proxy_or_the_daemon_is_gone() {
    house::switch("light.turn_off", BED).await;
    let (daemon, port, browser) = (house::linked(daemon().await).await, free_port(), Browser::open().await);
    let proxy = nginx(&daemon, port).await;
    browser.go(&format!("http://127.0.0.1:{port}{PREFIX}/dashboard/devices?q=bed")).await;
    browser.keys("#token", &format!("{DASHBOARD_TOKEN}{ENTER}")).await;
    browser.press("Turn on Bed Light").await;
    browser.sees("#notices", "Bed Light turned on.").await;
    let outside = format!(
        "[...document.querySelectorAll('[href], [src]')].map(link => link.href ?? link.src).filter(url => !url.includes('{PREFIX}'))"
    );
    assert_eq!(browser.evaluate(&outside).await, serde_json::json!([]));

    drop(proxy);
    browser.sees("#stale", "out of date").await;
    let _proxy = nginx(&daemon, port).await;
    browser.until("document.querySelector('#stale:empty')").await;
    drop(daemon.stop(rustix::process::Signal::TERM).await);
    browser.sees("#stale", "CAESAR cannot be reached").await;
}

#[tokio::test]
async fn through_ingress_it_needs_no_login_and_may_be_framed_but_from_elsewhere_neither() {
    let daemon = house::linked(daemon().await.set("DASHBOARD__INGRESS_ADDRESS", "127.0.0.2")).await;
    let (port, browser) = (free_port(), Browser::open().await);
    let _proxy = nginx(&daemon, port).await;
    browser.go(&format!("http://127.0.0.1:{port}/panel")).await;
    browser.until("frames[0].document.querySelector('h1')?.textContent == 'Overview'").await;
    browser.go(&format!("http://127.0.0.1:{port}{PREFIX}/dashboard/memory")).await;
    browser.keys("#new-fact [name=key]", &format!("dog\tRex{ENTER}")).await;
    browser.sees("#notices", "Saved dog.").await;

    let direct = daemon
        .http(reqwest::Method::GET, "/dashboard/")
        .header("x-ingress-path", PREFIX)
        .header("x-forwarded-for", "127.0.0.2");
    assert_eq!(request(direct).await.status, 303);
    let login = daemon.http(reqwest::Method::GET, "/dashboard/login").send().await.unwrap();
    assert!(login.headers()["content-security-policy"].to_str().unwrap().ends_with("frame-ancestors 'none'"));
}
