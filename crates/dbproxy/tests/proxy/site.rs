//! One test's files, its proxies, and what they log.

use std::cell::RefCell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use casemate_backend::{Address, Server, StartError, Target};
use casemate_dbproxy::{Grant, Limits, MigratedBy, Proxy, Settings};
use casemate_identity::SigningKey;
use casemate_procedures::{Procedure, read_migrations, read_procedures};
use casemate_test_databases::{Database, Engine};
use casemate_wire::control::SecretBytes;
use casemate_wire::database::{Field, Kind, Type, Value};
use casemate_wire::identity::IdentitySettings;
use tempfile::TempDir;

use crate::{Client, int};

/// A test that takes this long is waiting in vain.
const PATIENCE: Duration = Duration::from_secs(90);
/// No test lasts until this has passed.
pub(crate) const NEVER: Duration = Duration::from_secs(300);

pub(crate) struct Site {
    pub(crate) database: Database,
    pub(crate) key: SigningKey,
    dir: TempDir,
    proxies: RefCell<Vec<Rc<Proxy>>>,
}

impl Site {
    pub(crate) fn run(database: &Database, test: impl AsyncFn(&Self)) {
        let site = Self {
            database: database.clone(),
            key: SigningKey::generate(),
            dir: TempDir::new().unwrap(),
            proxies: RefCell::default(),
        };
        site.copy_sql();
        let log = tracing_subscriber::fmt().with_writer(File::create(site.path("log")).unwrap());
        let _log = tracing::subscriber::set_default(log.finish());
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build_local(Default::default());
        let whole = async {
            test(&site).await;
            for proxy in site.proxies.take() {
                proxy.close().await;
            }
        };
        let limited = async { tokio::time::timeout(PATIENCE, whole).await };
        let ended = runtime.unwrap().block_on(limited);
        ended.expect("the test did not end");
    }

    fn copy_sql(&self) {
        let sql = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/proxy/sql");
        for file in fs::read_dir(&sql).unwrap() {
            let name = file.unwrap().file_name().into_string().unwrap();
            let dir = match name.starts_with(|c: char| c.is_ascii_digit()) {
                true => "migrations",
                false => "procedures",
            };
            let text = fs::read_to_string(sql.join(&name)).unwrap();
            self.write(&format!("{dir}/{name}"), &text);
        }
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

    pub(crate) fn path(&self, file: &str) -> PathBuf {
        self.dir.path().join(file)
    }

    pub(crate) fn write(&self, file: &str, text: &str) {
        let path = self.path(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// The test's own procedures, beside those that all have.
    pub(crate) fn declare(&self, procedures: &str) {
        self.write("procedures/own.sql", procedures);
    }

    pub(crate) fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }

    fn procedures(&self) -> Vec<Procedure> {
        read_procedures(&self.path("procedures"), self.engine()).unwrap_or_else(|e| panic!("{e}"))
    }

    fn target(&self) -> Target {
        let database = &self.database;
        let server = || Server {
            address: Address::Unix(database.server().socket().display().to_string()),
            user: database.user().to_owned(),
            password: Some(SecretBytes(database.password().into())),
            database: database.name().to_owned(),
        };
        match self.engine() {
            Engine::Sqlite => Target::Sqlite(database.file().display().to_string()),
            Engine::Postgres => Target::Postgres(server()),
            Engine::Mysql => Target::Mysql(server()),
        }
    }

    pub(crate) fn identity(&self) -> IdentitySettings {
        let claim = |name: &str, kind, nullable| Field {
            name: name.to_owned(),
            ty: Type { kind, nullable },
        };
        IdentitySettings {
            public_keys: vec![self.key.public_key()],
            user: Kind::I64,
            claims: vec![
                claim("org", Kind::I64, false),
                claim("title", Kind::Text, true),
            ],
            lifetime: NEVER,
            cookie: "identity".to_owned(),
            is_cookie_secure: true,
        }
    }

    pub(crate) fn token(&self, user: i64) -> Option<String> {
        self.token_from(&self.key, user, SystemTime::now())
    }

    /// Its `org` is ten times its user.
    pub(crate) fn token_from(&self, key: &SigningKey, user: i64, at: SystemTime) -> Option<String> {
        let claims = [("org".to_owned(), Value::I64(10 * user))];
        Some(key.sign(&self.identity(), &int(user), &claims, at).unwrap())
    }

    /// With two workers in a lane, a service has one at a time.
    pub(crate) fn settings(&self) -> Settings {
        Settings {
            name: "main".to_owned(),
            target: self.target(),
            migrations: read_migrations(&self.path("migrations"), self.engine()).unwrap(),
            migrated_by: MigratedBy::Proxy,
            procedures: self.procedures(),
            limits: Limits {
                rows: 10_000,
                bytes: 8 * 1024 * 1024,
                call_timeout: NEVER,
                transaction_timeout: NEVER,
                calls: 16_384,
                readers: 2,
                slow_readers: usize::MAX,
                writers: self.pick(1, 2, 2),
            },
            identity: Some(self.identity()),
            revocation: None,
            remote: None,
        }
    }

    pub(crate) async fn try_start(&self, settings: Settings) -> Result<Rc<Proxy>, StartError> {
        let proxy = Rc::new(Proxy::start(settings).await?);
        self.proxies.borrow_mut().push(proxy.clone());
        Ok(proxy)
    }

    /// Gives a client for service `a`. Later clients are of this proxy too.
    pub(crate) async fn start_with(&self, change: impl FnOnce(&mut Settings)) -> Client {
        let mut settings = self.settings();
        change(&mut settings);
        let started = self.try_start(settings).await;
        started.unwrap_or_else(|error| panic!("{error}"));
        self.client("a")
    }

    pub(crate) async fn start(&self) -> Client {
        self.start_with(|_| ()).await
    }

    /// The last to start.
    pub(crate) fn proxy(&self) -> Rc<Proxy> {
        self.proxies.borrow().last().unwrap().clone()
    }

    /// It is granted every procedure.
    pub(crate) fn client(&self, service: &str) -> Client {
        let procedures = self.procedures();
        let names: Vec<_> = procedures.iter().map(|p| &*p.signature.name).collect();
        self.client_granted(service, &names)
    }

    pub(crate) fn client_granted(&self, service: &str, names: &[&str]) -> Client {
        let procedures = names.iter().map(|&name| (name.to_owned(), None)).collect();
        let token = None;
        self.client_with(service, &Grant { procedures, token })
    }

    /// It has bound every procedure, granted or not.
    pub(crate) fn client_with(&self, service: &str, grant: &Grant) -> Client {
        let mut client = Client::attach(&self.proxy(), service, grant);
        for procedure in self.procedures() {
            client.bind(procedure.signature);
        }
        client
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the proxy's log:\n{}", self.log());
        }
    }
}
