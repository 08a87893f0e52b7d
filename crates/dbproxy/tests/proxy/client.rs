//! A service's end of a channel.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;

use casemate_dbproxy::{Caller, Grant, Proxy};
use casemate_wire::database::{
    Call, CallId, Failure, FromProxy, Handle, Output, Reply, Signature, ToProxy, TransactionId,
    Value,
};
use casemate_wire::{ChannelError, Context, Reader, Sender};
use tokio::task::{JoinHandle, spawn_local};

pub(crate) type Outcome = Result<Output, Failure>;

/// A procedure, its arguments and a token.
pub(crate) type Request = (&'static str, Vec<Value>, Option<String>);

pub(crate) struct Client {
    /// These three go with each call.
    pub(crate) priority: i16,
    pub(crate) token: Option<String>,
    pub(crate) transaction: Option<TransactionId>,
    pub(crate) reader: Reader<FromProxy>,
    pub(crate) session: JoinHandle<ChannelError>,
    /// Replies that came before they were asked for.
    pub(crate) early: HashMap<CallId, Reply>,
    sender: Sender<ToProxy>,
    /// By handle.
    signatures: Vec<Signature>,
    last_id: u64,
}

impl Client {
    pub(crate) fn attach(proxy: &Proxy, service: &str, grant: &Grant) -> Self {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let (writer, reader) = casemate_wire::open(ours.into());
        let session = proxy.attach(Caller::Local(service.to_owned()), grant, theirs.into());
        Self {
            priority: 0,
            token: None,
            transaction: None,
            reader,
            session: spawn_local(session.run()),
            early: HashMap::new(),
            sender: writer.share(usize::MAX),
            signatures: Vec::new(),
            last_id: 0,
        }
    }

    pub(crate) fn tell(&self, message: &ToProxy) {
        self.sender.send(message).unwrap();
    }

    /// Later calls by its name use this signature.
    pub(crate) fn bind(&mut self, signature: Signature) {
        let handle = Handle(self.signatures.len() as u32);
        self.signatures.push(signature.clone());
        self.tell(&ToProxy::Bind(handle, signature));
    }

    /// As the proxy has it.
    pub(crate) fn signature(&self, name: &str) -> Signature {
        let first = self.signatures.iter().find(|s| s.name == name);
        first.unwrap().clone()
    }

    fn fresh_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    pub(crate) fn send(&mut self, name: &str, arguments: &[Value]) -> CallId {
        self.send_within(None, name, arguments)
    }

    pub(crate) fn send_within(&mut self, ms: Option<u32>, name: &str, values: &[Value]) -> CallId {
        let handle = self.signatures.iter().rposition(|s| s.name == name);
        let id = CallId(self.fresh_id());
        self.tell(&ToProxy::Call(Call {
            id,
            handle: Handle(handle.expect(name) as u32),
            transaction: self.transaction,
            context: Context {
                deadline_ms: ms,
                priority: self.priority,
                identity: self.token.clone(),
                ..Context::default()
            },
            arguments: values.to_vec(),
        }));
        id
    }

    pub(crate) fn cancel(&self, id: CallId) {
        self.tell(&ToProxy::Cancel(id));
    }

    pub(crate) async fn reply(&mut self, id: CallId) -> Reply {
        while !self.early.contains_key(&id) {
            match self.reader.receive().await.unwrap() {
                FromProxy::Reply(reply) => assert!(self.early.insert(reply.id, reply).is_none()),
                FromProxy::Retiring => panic!("only a web host is told to move"),
            }
        }
        self.early.remove(&id).unwrap()
    }

    pub(crate) async fn outcome(&mut self, id: CallId) -> Outcome {
        self.reply(id).await.outcome
    }

    pub(crate) async fn call(&mut self, name: &str, arguments: &[Value]) -> Outcome {
        let id = self.send(name, arguments);
        self.outcome(id).await
    }

    /// They reach the proxy at once.
    pub(crate) async fn together(&mut self, requests: &[Request]) -> Vec<Reply> {
        let (mut ids, mut replies) = (Vec::new(), Vec::new());
        for (name, arguments, token) in requests {
            self.token = token.clone();
            ids.push(self.send(name, arguments));
        }
        self.token = None;
        for id in ids {
            replies.push(self.reply(id).await);
        }
        replies
    }

    /// Returns when the proxy has read all that was sent. It needs no worker.
    pub(crate) async fn settle(&mut self) {
        let transaction = self.transaction.take();
        self.call("balance", &[]).await.unwrap_err();
        self.transaction = transaction;
    }

    /// Later calls are in it.
    pub(crate) fn begin(&mut self) {
        let id = TransactionId(self.fresh_id());
        self.tell(&ToProxy::Begin(id));
        self.transaction = Some(id);
    }

    pub(crate) fn send_commit(&mut self) -> CallId {
        let (id, transaction) = (CallId(self.fresh_id()), self.transaction.take().unwrap());
        self.tell(&ToProxy::Commit(id, transaction));
        id
    }

    pub(crate) async fn commit(&mut self) -> Result<(), Failure> {
        let id = self.send_commit();
        let output = self.outcome(id).await?;
        assert_eq!(output, Output::Count(0));
        Ok(())
    }

    pub(crate) fn roll_back(&mut self) {
        let transaction = self.transaction.take().unwrap();
        self.tell(&ToProxy::Rollback(transaction));
    }

    pub(crate) async fn note(&mut self, body: &str) -> Result<(), Failure> {
        let output = self.call("note", &[crate::text(body)]).await?;
        assert_eq!(output, Output::Count(1));
        Ok(())
    }

    /// What `note` has written, in order.
    pub(crate) async fn notes(&mut self) -> Vec<String> {
        let body = |value| match value {
            Value::Text(body) => body,
            other => panic!("{other:?}"),
        };
        match self.call("notes", &[]).await {
            Ok(Output::Rows(notes)) => notes.into_iter().map(body).collect(),
            other => panic!("{other:?}"),
        }
    }

    /// Returns when the proxy has noticed.
    pub(crate) async fn hang_up(self) {
        self.reader.hang_up();
        self.session.await.unwrap();
    }
}
