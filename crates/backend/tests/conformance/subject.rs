//! The engine under test, whichever it is.

use std::future::pending;
use std::pin::pin;
use std::time::Duration;

use casemate_backend::{
    Access, Address, Backend, Connection, Fault, Isolation, Mysql, Postgres, Rows, Server, Sqlite,
    StartError,
};
use casemate_procedures::{Location, Migration};
use casemate_test_databases::{Database, Engine};
use casemate_wire::control::SecretBytes;
use casemate_wire::database::{Failure, Kind, Value};

use crate::sql::Sql;

pub(crate) const HANG: Duration = Duration::from_secs(180);

/// Longer than [`HANG`], so that no server's own limit does a stop's work.
const LONGEST: Duration = Duration::from_secs(600);

enum Any<S, P, M> {
    Sqlite(S),
    Postgres(P),
    Mysql(M),
}

macro_rules! each {
    ($any:expr, $it:ident => $body:expr) => {
        match $any {
            Any::Sqlite($it) => $body,
            Any::Postgres($it) => $body,
            Any::Mysql($it) => $body,
        }
    };
}

pub(crate) struct Subject {
    pub(crate) database: Database,
    backend: Any<Sqlite, Postgres, Mysql>,
}

impl Subject {
    pub(crate) fn new(database: &Database) -> Self {
        if database.engine() != Engine::Sqlite {
            return Self::at(database, &login(database), LONGEST);
        }
        let backend = Any::Sqlite(Sqlite::new(database.file().to_str().unwrap()).unwrap());
        Self {
            database: database.clone(),
            backend,
        }
    }

    pub(crate) fn at(database: &Database, server: &Server, longest: Duration) -> Self {
        let backend = match database.engine() {
            Engine::Postgres => Any::Postgres(Postgres::new(server, longest).unwrap()),
            _ => Any::Mysql(Mysql::new(server, longest).unwrap()),
        };
        Self {
            database: database.clone(),
            backend,
        }
    }

    /// The same database, reached in another way.
    pub(crate) fn with(&self, change: impl FnOnce(&mut Server)) -> Self {
        let mut server = login(&self.database);
        change(&mut server);
        Self::at(&self.database, &server, LONGEST)
    }

    pub(crate) fn over_tcp(&self, port: u16, roots: Option<String>) -> Self {
        self.with(|server| {
            server.address = Address::Tcp {
                host: "127.0.0.1".into(),
                port,
                roots,
            }
        })
    }

    pub(crate) fn engine(&self) -> Engine {
        self.database.engine()
    }

    pub(crate) fn pick<T>(&self, sqlite: T, postgres: T, mysql: T) -> T {
        match self.engine() {
            Engine::Sqlite => sqlite,
            Engine::Postgres => postgres,
            Engine::Mysql => mysql,
        }
    }

    pub(crate) fn sqlite(&self) -> &Sqlite {
        let Any::Sqlite(sqlite) = &self.backend else {
            panic!("it is not SQLite")
        };
        sqlite
    }

    pub(crate) async fn connect(&self, access: Access) -> Result<Link, StartError> {
        let link = match &self.backend {
            Any::Sqlite(it) => Any::Sqlite(Box::new(it.connect(access).await?)),
            Any::Postgres(it) => Any::Postgres(Box::new(it.connect(access).await?)),
            Any::Mysql(it) => Any::Mysql(Box::new(it.connect(access).await?)),
        };
        Ok(Link {
            connection: link,
            engine: self.engine(),
            is_in_transaction: false,
        })
    }

    pub(crate) async fn writer(&self) -> Link {
        self.connect(Access::Write).await.unwrap()
    }

    pub(crate) async fn reader(&self) -> Link {
        self.connect(Access::Read).await.unwrap()
    }

    /// Makes the schema, and gives a writer.
    pub(crate) async fn create(&self, schema: &str) -> Link {
        self.migrate(&[migration(1, schema)]).await.unwrap();
        self.writer().await
    }

    pub(crate) async fn migrate(&self, migrations: &[Migration]) -> Result<Vec<i64>, StartError> {
        each!(&self.backend, it => Box::pin(it.migrate(migrations)).await)
    }

    pub(crate) async fn pending(&self, migrations: &[Migration]) -> Result<Vec<i64>, StartError> {
        each!(&self.backend, it => Box::pin(it.pending(migrations)).await)
    }

    /// Until the administrator's query gives `wanted`.
    pub(crate) async fn wait_for(&self, sql: &str, wanted: &str) {
        loop {
            let (database, sql) = (self.database.clone(), sql.to_owned());
            if tokio::task::spawn_blocking(move || database.sql(&sql))
                .await
                .unwrap()
                == wanted
            {
                return;
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    /// It counts the user's statements that the server is running.
    pub(crate) fn running(&self) -> String {
        let sessions = self.pick(
            "",
            "pg_stat_activity WHERE state = 'active' AND usename",
            "information_schema.PROCESSLIST WHERE COMMAND = 'Execute' AND USER",
        );
        format!(
            "SELECT count(*) FROM {sessions} = '{}';",
            self.database.user()
        )
    }
}

/// Through the Unix socket.
pub(crate) fn login(database: &Database) -> Server {
    Server {
        address: Address::Unix(database.server().socket().to_str().unwrap().into()),
        user: database.user().into(),
        password: Some(SecretBytes(database.password().into())),
        database: database.name().into(),
    }
}

pub(crate) fn migration(version: i64, sql: &str) -> Migration {
    let location = Location {
        file: format!("{version}_step.sql"),
        line: Some(1),
    };
    Migration {
        version,
        description: "step".into(),
        sql: sql.into(),
        location,
    }
}

/// The text of an error that waiting would not cure.
#[track_caller]
pub(crate) fn invalid<T>(result: Result<T, StartError>) -> String {
    match result {
        Err(StartError::Invalid(error)) => error.to_string(),
        other => panic!("it is not invalid: {:?}", other.err()),
    }
}

type Of<B> = Box<<B as Backend>::Connection>;

pub(crate) struct Link {
    connection: Any<Of<Sqlite>, Of<Postgres>, Of<Mysql>>,
    engine: Engine,
    is_in_transaction: bool,
}

impl Link {
    pub(crate) async fn check(&mut self, sql: &Sql) -> Result<(), Fault> {
        let statement = sql.query(self.engine).statement;
        each!(&mut self.connection, it => it.check(&statement).await)
    }

    /// A lone write gets a transaction, as it does from the proxy.
    pub(crate) async fn run_until(
        &mut self,
        sql: &Sql,
        stop: impl Future<Output = ()> + 'static,
    ) -> Result<Rows, Fault> {
        let (query, stop) = (sql.query(self.engine), pin!(stop));
        let is_lone_write = query.statement.writes && !self.is_in_transaction;
        if is_lone_write {
            each!(&mut self.connection, it => it.begin(Isolation::Statement).await)?;
        }
        let result = each!(&mut self.connection, it => Box::pin(it.run(&query, stop)).await);
        match result {
            Ok(_) if is_lone_write => self.commit().await?,
            Err(_) if is_lone_write => self.rollback().await,
            _ => {}
        }
        result
    }

    pub(crate) async fn run(&mut self, sql: &Sql) -> Result<Rows, Fault> {
        self.run_until(sql, pending()).await
    }

    pub(crate) async fn run_all(&mut self, all: &[Sql]) -> Vec<Result<Rows, Fault>> {
        let queries: Vec<_> = all.iter().map(|sql| sql.query(self.engine)).collect();
        let (mut answers, stop) = (Vec::new(), pin!(pending()));
        each!(&mut self.connection, it => it.run_all(&queries, stop, |answer| answers.push(answer)).await);
        answers
    }

    pub(crate) async fn values(&mut self, sql: &Sql) -> Vec<Value> {
        self.run(sql)
            .await
            .unwrap_or_else(|fault| panic!("{fault:?} for {sql:?}"))
            .values
    }

    pub(crate) async fn failure(&mut self, sql: &Sql) -> Failure {
        match self.run(sql).await {
            Ok(rows) => panic!("{rows:?} for {sql:?}"),
            Err(fault) => fault.failure,
        }
    }

    /// How many rows it matched.
    pub(crate) async fn write(&mut self, text: &str) -> u64 {
        self.run(&Sql::write(text))
            .await
            .unwrap_or_else(|fault| panic!("{fault:?} for {text}"))
            .count
    }

    pub(crate) async fn count(&mut self, table: &str) -> i64 {
        let sql = Sql::read(&format!("SELECT count(*) AS n FROM {table}")).column("n", Kind::I64);
        let [Value::I64(count)] = self.values(&sql).await[..] else {
            panic!("it is no count")
        };
        count
    }

    pub(crate) async fn begin(&mut self, isolation: Isolation) {
        each!(&mut self.connection, it => it.begin(isolation).await).unwrap();
        self.is_in_transaction = true;
    }

    pub(crate) async fn commit(&mut self) -> Result<(), Fault> {
        self.is_in_transaction = false;
        each!(&mut self.connection, it => it.commit().await)
    }

    pub(crate) async fn rollback(&mut self) {
        self.is_in_transaction = false;
        each!(&mut self.connection, it => it.rollback().await);
    }

    pub(crate) fn is_broken(&self) -> bool {
        each!(&self.connection, it => it.is_broken())
    }

    pub(crate) async fn close(self) {
        each!(self.connection, it => it.close().await);
    }
}
