//! One try at one certificate, from the account to the stored chain.

use std::time::{Duration, SystemTime};

use casemate_wire::acme::{Challenge, Question, Wanted};
use instant_acme::{
    Account, AuthorizationStatus, ChallengeStatus, ChallengeType, Error, Identifier, NewOrder,
    Order, OrderStatus, RetryPolicy,
};
use tokio::time::sleep;

use crate::Settings;
use crate::failure::Failure;
use crate::home::Home;
use crate::https::Https;
use crate::keyd::Keyd;
use crate::schedule::Attempts;

/// How the server is watched while it validates, and while it issues.
const POLLING: RetryPolicy = RetryPolicy::new()
    .initial_delay(Duration::from_millis(100))
    .backoff(1.5)
    .timeout(Duration::from_secs(180));
/// The seconds before each further request for a certificate that may have been issued.
const RETRIES: [u64; 5] = [1, 2, 4, 8, 15];
/// The longest `Retry-After` that is waited out for one.
const MAX_RETRY: Duration = Duration::from_secs(60);

pub(crate) struct Client {
    pub settings: Settings,
    pub https: Https,
    pub home: Home,
    pub keyd: Keyd,
}

impl Client {
    /// All that can fail without an order comes first, since failed orders are rationed.
    pub(crate) async fn obtain(&self, wanted: &Wanted) -> Result<(), Failure> {
        let (id, keyd) = (&wanted.id, &self.keyd);
        let request = keyd.request(id).await?;
        // With no challenge, this only waits for the dispatchers.
        keyd.ask(Question::PutUp(id.clone(), Vec::new())).await?;
        let account = self.account().await?;

        let mut order = self.place(&account, wanted).await?;
        if order.state().status == OrderStatus::Pending {
            let challenges = challenges(&mut order).await?;
            keyd.ask(Question::PutUp(id.clone(), challenges)).await?;
            validate(&mut order).await?;
        }

        let chain = self.collect(id, &mut order, &request).await?;
        keyd.ask(Question::Store(id.clone(), chain)).await.map(drop)
    }

    /// An outage does not count as an order, since no name was put to the test.
    async fn place(&self, account: &Account, wanted: &Wanted) -> Result<Order, Failure> {
        let (id, before) = (&wanted.id, self.home.attempts(&wanted.id));
        (self.home).count(id, |it| it.order(SystemTime::now()))?;
        tracing::info!("ordering a certificate for {}", wanted.names.join(", "));
        let names: Vec<_> = wanted.names.iter().cloned().map(Identifier::Dns).collect();
        let placed = account.new_order(&NewOrder::new(&names)).await;
        if placed.as_ref().is_err_and(is_outage) {
            self.home.count(id, |it| *it = before)?;
        }
        Ok(placed?)
    }

    /// Certificates are rationed, so a short outage must not lose one. It counts as issued unless
    /// the server says that it was not.
    async fn collect(
        &self,
        id: &str,
        order: &mut Order,
        request: &[u8],
    ) -> Result<String, Failure> {
        let before = self.home.attempts(id);
        self.home.count(id, Attempts::issue)?;
        let mut retries = RETRIES.map(Duration::from_secs).into_iter();
        loop {
            let error = match finalize(order, request).await {
                Ok(chain) => return Ok(chain),
                Err(error) => error,
            };
            let is_refused = match order.state().status {
                OrderStatus::Invalid => true,
                OrderStatus::Ready => matches!(error, Error::Api(_)) && !is_outage(&error),
                _ => false,
            };
            if is_refused {
                self.home.count(id, |it| *it = before)?;
                return Err(error.into());
            }
            let hold = self.https.hold().unwrap_or_default();
            match retries.next().map(|wait| wait.max(hold)) {
                Some(wait) if is_outage(&error) && wait <= MAX_RETRY => sleep(wait).await,
                _ => return Err(error.into()),
            }
        }
    }

    /// The server makes an account for a key that is new to it, and otherwise finds the one it has.
    async fn account(&self) -> Result<Account, Failure> {
        let directory = &self.settings.directory;
        let (key, der) = self.home.account_key(directory)?;
        let builder = Account::builder_with_http(Box::new(self.https.clone()));
        let (account, _) = (builder.create_from_key((key, der.into()), directory.clone())).await?;
        if let Some(contact) = &self.settings.contact
            && let Err(error) = (account.update_contacts(&[&format!("mailto:{contact}")])).await
        {
            // No reason to let a certificate expire.
            tracing::warn!("cannot set the account's contact: {}", Failure::from(error));
        }
        Ok(account)
    }
}

/// Whether the same request may do better later.
fn is_outage(error: &Error) -> bool {
    match error {
        Error::Api(problem) => problem.status >= Some(500),
        // Only `Https` makes these.
        other => matches!(other, Error::Other(_)),
    }
}

/// It can be repeated: the server may have had a request whose answer was lost.
async fn finalize(order: &mut Order, request: &[u8]) -> Result<String, Error> {
    if order.refresh().await?.status == OrderStatus::Ready {
        order.finalize_csr(request).await?;
    }
    order.poll_certificate(&POLLING).await
}

/// Those of the names that the server does not remember as proved.
async fn challenges(order: &mut Order) -> Result<Vec<Challenge>, Failure> {
    let mut challenges = Vec::new();
    let mut authorizations = order.authorizations();
    while let Some(mut authorization) = authorizations.next().await.transpose()? {
        if authorization.status != AuthorizationStatus::Pending {
            continue;
        }
        let Some(challenge) = authorization.challenge(ChallengeType::TlsAlpn01) else {
            return Err(Failure::new(
                "the ACME server does not offer the TLS-ALPN-01 challenge",
                "use an authority that does, such as Let's Encrypt",
            ));
        };
        let digest = challenge.key_authorization().digest().as_ref().try_into();
        challenges.push(Challenge {
            name: challenge.identifier().to_string(),
            digest: digest.expect("it is SHA-256"),
        });
    }
    Ok(challenges)
}

async fn validate(order: &mut Order) -> Result<(), Failure> {
    let mut authorizations = order.authorizations();
    while let Some(mut authorization) = authorizations.next().await.transpose()? {
        if authorization.status == AuthorizationStatus::Pending
            && let Some(mut challenge) = authorization.challenge(ChallengeType::TlsAlpn01)
            && challenge.status == ChallengeStatus::Pending
        {
            challenge.set_ready().await?;
        }
    }
    let error = match order.poll_ready(&POLLING).await {
        Ok(OrderStatus::Ready) => return Ok(()),
        Ok(_) => Error::Other("the ACME server found the order invalid".into()),
        Err(error) => error,
    };
    Err(failed_challenge(order)
        .await
        .unwrap_or_else(|| error.into()))
}

/// An order says only that it failed. The reason is with one of its challenges.
async fn failed_challenge(order: &mut Order) -> Option<Failure> {
    let mut authorizations = order.authorizations();
    loop {
        let mut authorization = authorizations.next().await?.ok()?;
        let state = authorization.refresh().await.ok()?;
        if let Some(problem) = state.challenges.iter().find_map(|it| it.error.as_ref()) {
            let mut named = problem.clone();
            let detail = named.detail.unwrap_or_default();
            named.detail = Some(format!("{} is not proved: {detail}", state.identifier()));
            return Some(Failure::from(&named));
        }
    }
}
