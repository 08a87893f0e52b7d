//! Requests by a site's users.

use super::Accounts;
use crate::harness::{Response, request, wait_until};

pub(crate) fn bearer(token: &str) -> String {
    format!("Authorization: Bearer {token}")
}

impl Accounts {
    /// Registers a user with the claims in this query, and gives their token.
    #[track_caller]
    pub(crate) fn new_user(&self, id: i64, claims: &str) -> String {
        let target = format!("/login/register/{id}?{claims}");
        self.post(&target, "password").ok();
        self.log_in(id).ok()
    }

    /// The body is the token.
    #[track_caller]
    pub(crate) fn log_in(&self, id: i64) -> Response {
        self.post(&format!("/login/login/{id}"), "password")
    }

    /// `field` is a whole line of the head.
    #[track_caller]
    pub(crate) fn get_with(&self, field: &str, target: &str) -> Response {
        self.ask(request("GET", target, &[field]))
    }

    #[track_caller]
    pub(crate) fn post_with(&self, field: &str, target: &str, body: &str) -> Response {
        let length = format!("Content-Length: {}", body.len());
        self.ask([request("POST", target, &[field, &length]), body.into()].concat())
    }

    #[track_caller]
    pub(crate) fn add_note(&self, token: &str, title: &str) {
        self.post_with(&bearer(token), "/app/notes", title).ok();
    }

    /// The titles of the user's own.
    #[track_caller]
    pub(crate) fn notes(&self, token: &str) -> String {
        self.get_with(&bearer(token), "/app/notes").ok()
    }

    /// No call that is bound to a user takes the token, however it comes.
    #[track_caller]
    pub(crate) fn expect_refusal(&self, token: &str) {
        for field in [bearer(token), format!("Cookie: __Host-identity={token}")] {
            for which in ["", "/org", "/visible", "/in-transaction"] {
                let response = self.get_with(&field, &format!("/app/notes{which}"));
                assert_eq!(response.status, 401, "{which}: {}", response.text());
            }
            assert_eq!(self.post_with(&field, "/app/notes", "planted").status, 401);
        }
    }

    /// For a token that is about to expire, or whose revocation the proxy has yet to see.
    #[track_caller]
    pub(crate) fn wait_for_refusal(&self, token: &str) {
        wait_until("the token to be refused", || {
            self.get_with(&bearer(token), "/app/notes").status != 200
        });
        self.expect_refusal(token);
    }
}
