//! The payment provider's API. This is plain reqwest: `egress` in the config is all that it needs.

use std::time::Duration;

use casemate::types::Uuid;
use casemate::{Result, Secret};
use serde::Deserialize;
use serde_json::json;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    payments_url: String,
    payments_key: Secret,
}

#[derive(Clone)]
pub(crate) struct Payments {
    http: reqwest::Client,
    settings: Settings,
}

#[derive(Deserialize)]
struct Payment {
    url: String,
}

impl Payments {
    pub(crate) fn new(settings: Settings) -> Result<Self> {
        // This workspace builds reqwest for ring. With reqwest's default features, leave this out.
        #[allow(deprecated, reason = "for lacking post-quantum key exchange")]
        let _ = rustls::crypto::ring::default_provider().install_default();

        let http = reqwest::Client::builder()
            .https_only(true)
            .timeout(Duration::from_secs(15))
            .build()?;
        Ok(Self { http, settings })
    }

    /// Gives the URL of the page where the customer pays.
    pub(crate) async fn open(&self, order: Uuid, cents: i64) -> Result<String> {
        let request = (self.http.post(&self.settings.payments_url))
            .bearer_auth(self.settings.payments_key.expose())
            .json(&json!({ "order": order, "cents": cents }));
        let payment: Payment = request.send().await?.error_for_status()?.json().await?;
        Ok(payment.url)
    }
}
