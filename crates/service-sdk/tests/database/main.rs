//! Generated functions against a scripted proxy, over real socket pairs.

#![deny(dead_code)]

mod errors;
mod identity;
mod reloads;
mod transactions;

use std::os::unix::net::UnixStream;
use std::pin::pin;
use std::task::{self, Waker};
use std::time::Duration;

use axum::response::IntoResponse;
use casemate::__private::Proxies;
use casemate::{Db, DbError, DbErrorKind};
use casemate_wire::control::{DatabaseView, ServiceSettings};
use casemate_wire::database::{
    Call, CallId, Cost, Failure, FromProxy, MAX_CALLS, Output, Reply, ToProxy, Value,
};
use casemate_wire::{Context, Message, Reader, Sender};
use tokio::{join, spawn};

casemate::procedures!(mod db = "tests/database/procedures");
casemate::procedures!(pub(crate) mod archive = "tests/database/procedures", database = "archive");

fn site(databases: &[(&str, &[&str])]) -> (Proxies, Db) {
    let proxies = Proxies::new(&settings(databases));
    (proxies.clone(), proxies.db(Context::default()))
}

/// Each database declares every procedure.
fn settings(databases: &[(&str, &[&str])]) -> ServiceSettings {
    let names = |names: &[&str]| names.iter().map(|&name| name.to_owned()).collect();
    let views = databases.iter().map(|&(name, granted)| DatabaseView {
        name: name.to_owned(),
        declared: names(&["find", "list", "add", "remove", "match"]),
        granted: names(granted),
        timeout: Duration::from_secs(3600),
    });
    ServiceSettings {
        name: "shop".to_owned(),
        location: "casemate.toml:21".to_owned(),
        has_routes: true,
        databases: views.collect(),
        ..Default::default()
    }
}

fn connected() -> (Proxies, Db, Proxy) {
    let (proxies, db) = site(&[("main", &["find"])]);
    let proxy = Proxy::connect(&proxies, "main");
    (proxies, db, proxy)
}

struct Proxy {
    reader: Reader<ToProxy>,
    sender: Sender<FromProxy>,
    bound: Vec<String>,
}

impl Proxy {
    fn connect(proxies: &Proxies, database: &str) -> Self {
        let (ours, theirs) = UnixStream::pair().unwrap();
        proxies.connect(database, theirs.into());
        let (writer, reader) = casemate_wire::open(ours.into());
        Self {
            reader,
            sender: writer.share(usize::MAX),
            bound: Vec::new(),
        }
    }

    /// The next message that is not a binding.
    async fn next(&mut self) -> ToProxy {
        loop {
            match self.reader.receive().await.unwrap() {
                ToProxy::Bind(_, signature) => self.bound.push(signature.name),
                other => return other,
            }
        }
    }

    async fn call(&mut self) -> Call {
        match self.next().await {
            ToProxy::Call(call) => call,
            other => panic!("{other:?} is not a call"),
        }
    }

    fn reply(&self, id: CallId, outcome: Result<Output, Failure>) {
        let cost = Cost::default();
        let reply = FromProxy::Reply(Reply { id, cost, outcome });
        self.sender.send(&reply).unwrap();
    }

    async fn answer(&mut self, outcome: Result<Output, Failure>) -> Call {
        let call = self.call().await;
        self.reply(call.id, outcome);
        call
    }
}

fn rows<const N: usize>(values: [Value; N]) -> Result<Output, Failure> {
    Ok(Output::Rows(values.into()))
}

async fn write(db: &Db) -> Result<u64, DbError> {
    let params = db::AddParams {
        note: None,
        photo: b"",
        price: 0.0,
        sold: false,
    };
    db::add(db, params).await
}

#[track_caller]
fn kind<T: std::fmt::Debug>(result: Result<T, DbError>) -> DbErrorKind {
    result.unwrap_err().kind()
}

#[tokio::test]
async fn arguments_and_results_keep_their_types() {
    let (_, db, mut proxy) = connected();
    let params = db::AddParams {
        note: None,
        photo: b"png",
        price: 1.5,
        sold: true,
    };
    let (count, call) = join!(db::add(&db, params), proxy.answer(Ok(Output::Count(1))));
    assert_eq!(count.unwrap(), 1);
    let photo = Value::Bytes(b"png".into());
    let sent = [Value::Null, photo, Value::F64(1.5), Value::Bool(true)];
    assert_eq!(call.arguments, sent);

    let text = Value::Text("new".into());
    let two = rows([Value::I64(1), Value::Null, Value::I64(2), text]);
    let (items, _) = join!(db::list(&db), proxy.answer(two));
    let items: Vec<_> = items.unwrap().into_iter().map(|i| (i.id, i.note)).collect();
    assert_eq!(items, [(1, None), (2, Some("new".into()))]);

    let (item, _) = join!(db::find(&db, 3), proxy.answer(rows([])));
    assert_eq!(item.unwrap(), None::<db::Item>);
    let (item, _) = join!(db::find(&db, 3), proxy.answer(rows([Value::Null])));
    assert!(item.unwrap_err().to_string().contains("does not fit"));
}

#[tokio::test]
async fn keywords_work_as_names_and_serialize_as_written() {
    let (_, db, mut proxy) = connected();
    let row = rows([Value::Text("a".into()), Value::Bool(true)]);
    let (row, _) = join!(db::r#match(&db, 1, "a"), proxy.answer(row));
    let body = axum::Json(row.unwrap()).into_response().into_body();
    let json = axum::body::to_bytes(body, usize::MAX).await.unwrap();
    assert_eq!(json, r#"{"type":"a","self":true}"#);
}

#[test]
fn the_program_holds_no_sql() {
    let program = std::fs::read(std::env::current_exe().unwrap()).unwrap();
    let program = String::from_utf8_lossy(&program);
    assert!(!program.contains(&"ONLY_IN_THE_SQL_FILE".to_lowercase()));
}

#[tokio::test]
async fn calls_are_pipelined_and_each_gets_its_own_reply() {
    let (_, db, mut proxy) = connected();
    let find = |id| {
        let db = db.clone();
        spawn(async move { db::find(&db, id).await.unwrap().unwrap().id })
    };
    let (one, two) = (find(1), find(2));
    let (first, second) = (proxy.call().await, proxy.call().await);
    for mut call in [second, first] {
        proxy.reply(call.id, rows([call.arguments.remove(0), Value::Null]));
    }
    assert_eq!((one.await.unwrap(), two.await.unwrap()), (1, 2));
    assert_eq!(proxy.bound, ["find"]);
}

#[tokio::test]
async fn dropping_a_call_cancels_it() {
    let (_, db, mut proxy) = connected();
    let call = tokio::select! {
        _ = db::find(&db, 1) => panic!("nothing answered"),
        call = proxy.call() => call,
    };
    let next = proxy.reader.receive().await.unwrap();
    assert_eq!(next, ToProxy::Cancel(call.id));
    proxy.reply(call.id, Err(Failure::Cancelled));
    let (item, _) = join!(db::find(&db, 2), proxy.answer(rows([])));
    assert_eq!(item.unwrap(), None);
}

#[tokio::test]
async fn a_dead_proxy_fails_its_calls_and_later_ones_wait_for_the_next() {
    let (proxies, db, mut proxy) = connected();
    let (lost, ()) = join!(db::find(&db, 1), async {
        proxy.call().await;
        proxy.reader.hang_up();
    });
    assert_eq!(kind(lost), DbErrorKind::Unavailable);

    let (item, ()) = join!(biased; db::find(&db, 2), async {
        let mut proxy = Proxy::connect(&proxies, "main");
        assert_eq!(proxy.answer(rows([])).await.arguments, [Value::I64(2)]);
        assert_eq!(proxy.bound, ["find"]);
    });
    assert_eq!(item.unwrap(), None);
}

#[tokio::test]
async fn a_call_gives_up_on_a_proxy_that_never_comes() {
    let (_, db) = site(&[("main", &["find"])]);
    let error = write(&db).await.unwrap_err();
    assert_eq!(error.kind(), DbErrorKind::Unavailable);
    assert!(error.to_string().contains("not running"));
}

#[tokio::test]
async fn a_call_gives_up_on_a_silent_proxy_at_its_deadline() {
    let (proxies, _, mut proxy) = connected();
    let db = proxies.db(Context {
        deadline_ms: Some(20),
        ..Context::default()
    });
    let (result, call) = join!(db::find(&db, 1), proxy.call());
    assert_eq!(kind(result), DbErrorKind::Timeout);
    assert!(call.context.deadline_ms.unwrap() <= 20);
}

#[tokio::test]
async fn calls_past_the_limits_are_refused_and_the_channel_goes_on() {
    let (_, db, mut proxy) = connected();
    let error = db::r#match(&db, 1, &"a".repeat(ToProxy::LIMIT)).await;
    assert!(error.unwrap_err().to_string().contains("too large"));
    let (item, _) = join!(db::find(&db, 1), proxy.answer(rows([])));
    assert_eq!(item.unwrap(), None);

    let cx = &mut task::Context::from_waker(Waker::noop());
    let mut calls: Vec<_> = (0..MAX_CALLS).map(|_| Box::pin(db::list(&db))).collect();
    assert!(calls.iter_mut().all(|c| c.as_mut().poll(cx).is_pending()));
    let refused = pin!(db::list(&db)).poll(cx);
    assert!(
        matches!(refused, task::Poll::Ready(Err(error)) if error.kind() == DbErrorKind::Overloaded)
    );
}

#[tokio::test]
async fn a_denial_names_the_line_to_add_with_or_without_a_channel() {
    let (_, db, mut proxy) = connected();
    let (by_proxy, _) = join!(db::list(&db), proxy.answer(Err(Failure::Denied)));
    let without_channel = db::list(&site(&[("main", &[])]).1).await;
    for error in [by_proxy.unwrap_err(), without_channel.unwrap_err()] {
        assert_eq!(error.kind(), DbErrorKind::Denied);
        assert_eq!(
            error.to_string(),
            "service `shop` may not call `main.list`\n  --> casemate.toml:21\n\
             help: add \"main.list\" to `grants` under [service.shop]"
        );
    }
}

#[tokio::test]
async fn a_name_in_two_databases_goes_where_the_macro_or_the_only_grant_says() {
    let (proxies, db) = site(&[("main", &["find"]), ("archive", &["find", "list"])]);
    let mut proxy = Proxy::connect(&proxies, "archive");
    let error = db::find(&db, 1).await.unwrap_err();
    assert!(error.to_string().contains("several databases"), "{error}");
    let (item, _) = join!(archive::find(&db, 1), proxy.answer(rows([])));
    assert_eq!(item.unwrap(), None);
    let (items, _) = join!(db::list(&db), proxy.answer(rows([])));
    assert_eq!(items.unwrap(), []);
}
