//! A visitor to the dashboard, with no browser.

use reqwest::{Method, RequestBuilder};

use super::{Daemon, Reply, request};

pub(crate) const DASHBOARD_TOKEN: &str = "dashboard & co = 100%";
pub(crate) const PAGES: [&str; 15] = [
    "",
    "chat",
    "approvals",
    "audit",
    "triggers",
    "goals",
    "devices",
    "workers",
    "agents",
    "memory",
    "tokens",
    "settings",
    "activity",
    "automations",
    "channels",
];

#[derive(Clone, Default)]
pub(crate) struct Visitor {
    pub(crate) cookie: String,
    pub(crate) csrf: String,
}

pub(crate) fn form(request: RequestBuilder, fields: &[(&str, &str)]) -> RequestBuilder {
    let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    request.header("content-type", "application/x-www-form-urlencoded").body(body)
}

impl Daemon {
    pub(crate) async fn log_in(&self) -> Visitor {
        let login = form(self.http(Method::POST, "/dashboard/login"), &[("token", DASHBOARD_TOKEN)]);
        let response = login.send().await.unwrap();
        let cookie = response.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned();
        let mut visitor = Visitor { cookie, ..Visitor::default() };
        let page = self.visit(&visitor, "").await.text;
        let (_, after_name) = page.split_once("data-csrf-token=\"").unwrap();
        visitor.csrf = after_name.split_once('"').unwrap().0.into();
        visitor
    }

    pub(crate) fn browse(&self, visitor: &Visitor, method: Method, page: &str) -> RequestBuilder {
        let request = self.http(method, &format!("/dashboard/{page}"));
        request.header("cookie", &visitor.cookie).header("x-csrf-token", &visitor.csrf)
    }

    pub(crate) async fn visit(&self, visitor: &Visitor, page: &str) -> Reply {
        request(self.browse(visitor, Method::GET, page)).await
    }

    pub(crate) async fn submit(&self, visitor: &Visitor, page: &str, fields: &[(&str, &str)]) -> Reply {
        request(form(self.browse(visitor, Method::POST, page), fields)).await
    }
}
