//! The proxy in this process, with real SQLite files and real socket pairs.

mod calls;
mod guards;
mod merging;
mod replacement;
mod start;

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::net::UnixStream;

use casemate_procedures::{read_migrations, read_procedures};
use casemate_wire::database::{
    Call, CallId, Failure, FromProxy, Handle, Output, Reply, Signature, ToProxy, Value,
};
use casemate_wire::{ChannelError, Context, Reader, Sender};
use tempfile::TempDir;
use tokio::task::JoinHandle;
use tracing::subscriber::DefaultGuard;

use crate::proxy::{Proxy, StartError};
use crate::{Grant, Settings};

const SCHEMA: &str = include_str!("schema.sql");
const PROCEDURES: &str = include_str!("procedures.sql");

/// A site's files, and what its proxy logs.
struct Site {
    dir: TempDir,
    _log: DefaultGuard,
}

impl Site {
    fn new(procedures: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let log = File::create(dir.path().join("log")).unwrap();
        let _log =
            tracing::subscriber::set_default(tracing_subscriber::fmt().with_writer(log).finish());
        let site = Self { dir, _log };
        site.write("migrations/1_schema.sql", SCHEMA);
        site.write("procedures/all.sql", procedures);
        site
    }

    fn write(&self, file: &str, text: &str) {
        let path = self.dir.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn settings(&self) -> Settings {
        let procedures = read_procedures(&self.dir.path().join("procedures")).unwrap();
        Settings {
            name: "main".to_owned(),
            file: self.dir.path().join("main.db").display().to_string(),
            migrations: read_migrations(&self.dir.path().join("migrations")).unwrap(),
            procedures,
        }
    }

    async fn start(&self) -> Result<Proxy, StartError> {
        Proxy::start(self.settings()).await
    }

    /// A client that is granted every procedure.
    fn client(&self, proxy: &mut Proxy, service: &str) -> Client {
        let procedures = self.settings().procedures;
        let names: Vec<_> = procedures.iter().map(|p| &*p.signature.name).collect();
        self.client_granted(proxy, service, &names)
    }

    /// It has bound every procedure, granted or not.
    fn client_granted(&self, proxy: &mut Proxy, service: &str, granted: &[&str]) -> Client {
        let procedures = granted.iter().map(|&name| name.to_owned()).collect();
        let (ours, theirs) = UnixStream::pair().unwrap();
        let (writer, reader) = casemate_wire::open(ours.into());
        let mut client = Client {
            sender: writer.share(usize::MAX),
            reader,
            session: tokio::task::spawn_local(
                proxy
                    .attach(service, &Grant { procedures }, theirs.into())
                    .run(),
            ),
            signatures: Vec::new(),
            last_id: 0,
            early: HashMap::new(),
        };
        for procedure in self.settings().procedures {
            client.bind(procedure.signature);
        }
        client
    }

    fn log(&self) -> String {
        fs::read_to_string(self.dir.path().join("log")).unwrap()
    }
}

async fn running() -> (Site, Proxy, Client) {
    let site = Site::new(PROCEDURES);
    let mut proxy = site.start().await.unwrap();
    let client = site.client(&mut proxy, "a");
    (site, proxy, client)
}

struct Client {
    sender: Sender<ToProxy>,
    reader: Reader<FromProxy>,
    session: JoinHandle<ChannelError>,
    /// By handle.
    signatures: Vec<Signature>,
    last_id: u64,
    /// Replies that came before they were asked for.
    early: HashMap<CallId, Reply>,
}

type Outcome = Result<Output, Failure>;

impl Client {
    /// Later calls by its name use this signature.
    fn bind(&mut self, signature: Signature) {
        let handle = Handle(self.signatures.len() as u32);
        self.signatures.push(signature.clone());
        self.sender.send(&ToProxy::Bind(handle, signature)).unwrap();
    }

    fn signature(&self, name: &str) -> Signature {
        let first = self.signatures.iter().find(|s| s.name == name);
        first.unwrap().clone()
    }

    fn send(&mut self, name: &str, arguments: &[Value]) -> CallId {
        self.send_within(None, name, arguments)
    }

    fn send_within(&mut self, deadline_ms: Option<u32>, name: &str, arguments: &[Value]) -> CallId {
        let handle = self.signatures.iter().rposition(|s| s.name == name);
        self.last_id += 1;
        let call = Call {
            id: CallId(self.last_id),
            handle: Handle(handle.unwrap() as u32),
            context: Context {
                deadline_ms,
                ..Context::default()
            },
            arguments: arguments.to_vec(),
        };
        self.sender.send(&ToProxy::Call(call)).unwrap();
        CallId(self.last_id)
    }

    fn cancel(&self, id: CallId) {
        self.sender.send(&ToProxy::Cancel(id)).unwrap();
    }

    async fn reply(&mut self, id: CallId) -> Reply {
        while !self.early.contains_key(&id) {
            let FromProxy::Reply(reply) = self.reader.receive().await.unwrap();
            assert!(self.early.insert(reply.id, reply).is_none());
        }
        self.early.remove(&id).unwrap()
    }

    async fn outcome(&mut self, id: CallId) -> Outcome {
        self.reply(id).await.outcome
    }

    async fn call(&mut self, name: &str, arguments: &[Value]) -> Outcome {
        let id = self.send(name, arguments);
        self.outcome(id).await
    }

    /// What `note` has written, in order. The proxy has also read all that was sent before.
    async fn notes(&mut self) -> Vec<Value> {
        match self.call("notes", &[]).await {
            Ok(Output::Rows(notes)) => notes,
            other => panic!("{other:?}"),
        }
    }
}

fn int(number: i64) -> Value {
    Value::I64(number)
}

fn text(text: &str) -> Value {
    Value::Text(text.to_owned())
}

fn rows(values: &[Value]) -> Outcome {
    Ok(Output::Rows(values.to_vec()))
}
