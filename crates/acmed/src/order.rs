//! One try at one certificate, from the account to the stored chain.

use std::time::{Duration, SystemTime};

use casemate_wire::acme::{Challenge, Question, Wanted};
use instant_acme::{
    Account, AuthorizationStatus, ChallengeStatus, ChallengeType, Error, Identifier, NewOrder,
    Order, OrderStatus, RetryPolicy,
};

use crate::Settings;
use crate::failure::Failure;
use crate::home::Home;
use crate::https::Https;
use crate::keyd::Keyd;

/// How the server is watched while it validates, and while it issues.
const POLLING: RetryPolicy = RetryPolicy::new()
    .initial_delay(Duration::from_millis(100))
    .backoff(1.5)
    .timeout(Duration::from_secs(180));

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

        (self.home).count(id, |attempts| attempts.order(SystemTime::now()))?;
        tracing::info!("ordering a certificate for {}", wanted.names.join(", "));
        let names: Vec<_> = wanted.names.iter().cloned().map(Identifier::Dns).collect();
        let mut order = account.new_order(&NewOrder::new(&names)).await?;
        if order.state().status == OrderStatus::Pending {
            let challenges = challenges(&mut order).await?;
            keyd.ask(Question::PutUp(id.clone(), challenges)).await?;
            validate(&mut order).await?;
        }

        (self.home).count(id, |it| it.issued = it.issued.saturating_add(1))?;
        if let Err(error) = order.finalize_csr(&request).await {
            if matches!(error, Error::Api(_)) {
                (self.home).count(id, |it| it.issued = it.issued.saturating_sub(1))?;
            }
            return Err(error.into());
        }
        let chain = order.poll_certificate(&POLLING).await?;
        keyd.ask(Question::Store(id.clone(), chain)).await.map(drop)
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
