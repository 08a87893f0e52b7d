//! Sends receipts. This is plain lettre: `egress` in the config is all that it needs.
//!
//! A caller names only an order, so it can choose neither the address nor the words.

use casemate::axum::extract::State;
use casemate::axum::http::StatusCode;
use casemate::axum::{Json, Router, routing::post};
use casemate::types::{Decimal, Uuid};
use casemate::{Caller, Db, Error, OrNotFound, Result, Secret, Templates, context};
use lettre::message::{Mailbox, header::ContentType};
use lettre::transport::smtp::authentication::Credentials;
use lettre::{Address, AsyncSmtpTransport, AsyncTransport, Message, Tokio1Executor};
use serde::Deserialize;

casemate::procedures!(mod db = "../../db/procedures");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Settings {
    /// It is reached on port 465, with TLS.
    server: String,
    user: String,
    password: Secret,
    from: String,
}

#[derive(Clone)]
struct Mailer {
    smtp: AsyncSmtpTransport<Tokio1Executor>,
    from: Mailbox,
}

async fn send_receipt(
    caller: Caller,
    db: Db,
    templates: Templates,
    State(mailer): State<Mailer>,
    Json(id): Json<Uuid>,
) -> Result<()> {
    // `calls` opens all of a service's internal routes. This keeps one route to one caller.
    if caller.name() != "outbox" {
        return Err(Error::new(StatusCode::FORBIDDEN, "Use the outbox"));
    }
    let order = db::receipt(&db, id).await?.or_not_found()?;
    let price = Decimal::new(order.cents, 2);

    // Of the customer's text, only a parsed address is in a header. The note is in the body.
    let message = Message::builder()
        // The same for each attempt, so a receiver can tell a duplicate.
        .message_id(Some(format!("<{id}@{}>", mailer.from.email.domain())))
        .from(mailer.from)
        .to(order.email.parse::<Address>()?.into())
        .subject(format!("Your order {id}"))
        .header(ContentType::TEXT_PLAIN)
        .body(templates.render_text("receipt.txt", context! { order, price })?)?;
    mailer.smtp.send(message).await?;
    Ok(())
}

fn main() -> Result<()> {
    let settings: Settings = casemate::settings()?;
    let login = Credentials::new(settings.user, settings.password.expose().to_owned());
    let relay = AsyncSmtpTransport::<Tokio1Executor>::relay(&settings.server)?;
    let mailer = Mailer {
        smtp: relay.credentials(login).build(),
        from: settings.from.parse()?,
    };
    let app = Router::new().route("/receipts", post(send_receipt));
    casemate::serve(app.with_state(mailer))
}
