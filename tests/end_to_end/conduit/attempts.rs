//! The calls and tokens that an intruder would try.

use std::collections::BTreeMap;
use std::time::SystemTime;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use casemate_identity::SigningKey;
use casemate_wire::Context;
use casemate_wire::database::*;
use casemate_wire::identity::IdentitySettings;

use super::example;
use super::puppet::Puppet;

pub(super) const INJECTIONS: [&str; 5] = [
    "",
    "%",
    "' OR '1' = '1' --",
    "' UNION SELECT email || password_hash FROM users --",
    "\0",
];

pub(super) type Outcome = Result<Output, Failure>;

/// One procedure, as the caller says that it is, and what to give it.
pub(super) struct Attempt {
    pub(super) signature: Signature,
    pub(super) arguments: Vec<Value>,
}

/// Of every procedure of the site, granted or not.
pub(super) fn signatures() -> Vec<Signature> {
    let all = casemate_procedures::read_for_any_engine(&example("db/procedures")).unwrap();
    all.into_iter().map(|own| own.signature).collect()
}

/// Each procedure with each text, with each of some numbers, and with NULL where it may be.
pub(super) fn every_call(texts: &[&str]) -> Vec<Attempt> {
    let mut attempts = Vec::new();
    for signature in signatures() {
        for text in texts {
            for (number, prefers_null) in [(1, false), (-1, false), (i64::MAX, true), (0, true)] {
                attempts.push(Attempt::new(signature.clone(), text, number, prefers_null));
            }
        }
    }
    attempts
}

/// Each procedure, as if it had a secret column, or took the user as a parameter.
pub(super) fn every_false_signature(text: &str, user: i64) -> Vec<Attempt> {
    let ty = |kind| Type {
        kind,
        nullable: true,
    };
    let mut attempts = Vec::new();
    for signature in signatures() {
        for name in ["email", "password_hash"] {
            let (mut claimed, name) = (signature.clone(), name.to_owned());
            claimed.columns.push(Field {
                name,
                ty: ty(Kind::Text),
            });
            attempts.push(Attempt::new(claimed, text, user, false));
        }
        for name in ["current_user", "author_id"] {
            let (mut claimed, name) = (signature.clone(), name.to_owned());
            claimed.parameters.push(Parameter {
                name,
                shape: Shape::One(ty(Kind::I64)),
            });
            attempts.push(Attempt::new(claimed, text, user, false));
        }
    }
    attempts
}

impl Attempt {
    pub(super) fn new(signature: Signature, text: &str, number: i64, prefers_null: bool) -> Self {
        let value = |ty: Type| match ty.kind {
            _ if ty.nullable && prefers_null => Value::Null,
            Kind::Text => Value::Text(text.to_owned()),
            Kind::I64 => Value::I64(number),
            Kind::Bool => Value::Bool(number > 0),
            kind => panic!("give a value of {kind}"),
        };
        let values = |parameter: &Parameter| match &parameter.shape {
            Shape::One(ty) => vec![value(*ty)],
            Shape::List(ty) => vec![Value::I64(1), value(*ty)],
            shape => panic!("give values for {shape:?}"),
        };
        let arguments = signature.parameters.iter().flat_map(values).collect();
        Self {
            signature,
            arguments,
        }
    }
}

/// Turns attempts into frames on the puppet's channel to the proxy.
pub(super) struct Caller<'a> {
    puppet: &'a Puppet<'a>,
    /// Each signature's place is its handle.
    bound: Vec<Signature>,
}

impl<'a> Caller<'a> {
    pub(super) fn new(puppet: &'a Puppet<'a>) -> Self {
        let bound = Vec::new();
        Self { puppet, bound }
    }

    /// Every third is in a transaction. Gives the outcome of each.
    pub(super) fn make(&mut self, attempts: &[Attempt], token: Option<&str>) -> Vec<Outcome> {
        let mut frames = Vec::new();
        for (id, attempt) in (0..).zip(attempts) {
            let handle = self.bind(&attempt.signature, &mut frames);
            let transaction = (id % 3 == 2).then_some(TransactionId(id));
            let identity = token.map(String::from);
            frames.extend(transaction.map(ToProxy::Begin));
            frames.push(ToProxy::Call(Call {
                id: CallId(id),
                handle,
                transaction,
                context: Context {
                    identity,
                    ..Context::default()
                },
                arguments: attempt.arguments.clone(),
            }));
            frames.extend(transaction.map(|own| ToProxy::Commit(CallId(u64::MAX - id), own)));
        }
        let replies = self.puppet.send(&frames).into_iter();
        let outcomes = BTreeMap::from_iter(replies.map(|reply| match reply {
            FromProxy::Reply(reply) => (reply.id.0, reply.outcome),
            other => panic!("{other:?}"),
        }));
        outcomes.into_values().take(attempts.len()).collect()
    }

    fn bind(&mut self, signature: &Signature, frames: &mut Vec<ToProxy>) -> Handle {
        let known = self.bound.iter().position(|own| own == signature);
        let handle = Handle(known.unwrap_or(self.bound.len()) as u32);
        if known.is_none() {
            self.bound.push(signature.clone());
            frames.push(ToProxy::Bind(handle, signature.clone()));
        }
        handle
    }
}

/// Tokens for `user`, from what a service knows: the site's settings, and another user's token.
pub(super) fn forgeries(settings: &IdentitySettings, seen: &str, user: i64) -> Vec<String> {
    let claims = [("password_version".to_owned(), Value::I64(1))];
    let sign = |key: SigningKey| {
        let token = key.sign(settings, &Value::I64(user), &claims, SystemTime::now());
        token.unwrap()
    };
    let own = sign(SigningKey::generate());
    let [_, payload, own_signature] = parts(&own);
    let [header, _, signature] = parts(seen);
    let unsigned = BASE64_URL_SAFE_NO_PAD.encode(r#"{"alg":"none","typ":"JWT"}"#);
    vec![
        format!("{header}.{payload}.{signature}"),
        format!("{header}.{payload}.{own_signature}"),
        format!("{header}.{payload}."),
        format!("{unsigned}.{payload}."),
        sign(SigningKey::from_bytes(&settings.public_keys[0])),
        user.to_string(),
        own,
    ]
}

fn parts(token: &str) -> [&str; 3] {
    Vec::from_iter(token.split('.')).try_into().unwrap()
}
