//! A server, from its first start to its removal.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::process::Signal;

use crate::mysql::Mysql;
use crate::postgres::Postgres;
use crate::process::{Process, isolated, output, wait_until};
use crate::site::{Login, Site, password};
use crate::{Authority, Database, Engine};

/// What differs between the engines that have servers.
pub(crate) trait Recipe: Send + Sync {
    fn initialise(&self, site: &Site) -> Command;
    fn serve(&self, site: &Site) -> Command;
    fn stop_signal(&self) -> Signal;
    fn clear_after_kill(&self, _: &Site) {}
    fn socket(&self, site: &Site) -> PathBuf;
    fn administrator(&self, site: &Site) -> Login;
    /// It reads SQL, and prints rows.
    fn client(&self, site: &Site, login: &Login) -> Command;
    fn create_database(&self, owner: &Login) -> String;
    fn create_data_user(&self, owner: &str, login: &Login) -> String;
}

fn recipe(engine: Engine) -> Option<Box<dyn Recipe>> {
    match engine {
        Engine::Sqlite => None,
        Engine::Postgres => Some(Box::new(Postgres::find()?)),
        Engine::Mysql => Some(Box::new(Mysql::find()?)),
    }
}

/// SQLite always is.
pub fn is_installed(engine: Engine) -> bool {
    engine == Engine::Sqlite || recipe(engine).is_some()
}

/// Debian's name for it. SQLite's is needed only to run SQL from here.
pub fn package(engine: Engine) -> &'static str {
    match engine {
        Engine::Sqlite => "sqlite3",
        Engine::Postgres => "postgresql",
        Engine::Mysql => "mariadb-server",
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Tls<'a> {
    Off,
    /// The names in the server's certificate.
    For(&'a [&'a str]),
}

/// A handle. With the last one, its databases' included, the server is killed and removed.
#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    engine: Engine,
    recipe: Option<Box<dyn Recipe>>,
    process: Mutex<Option<Process>>,
    names: AtomicU32,
    site: Site,
}

impl Server {
    /// Its certificate names `localhost` and `127.0.0.1`.
    pub fn start(engine: Engine) -> Self {
        Self::start_with(engine, Tls::For(&["localhost", "127.0.0.1"]))
    }

    pub fn start_with(engine: Engine, tls: Tls<'_>) -> Self {
        let (name, package) = (engine.name(), package(engine));
        assert!(
            is_installed(engine),
            "{name} is not installed\nhelp: apt-get install {package}"
        );
        let site = Site::create(matches!(tls, Tls::For(_)));
        let authority = Authority::generate();
        site.write_public("ca.pem", &authority.pem());
        if let Tls::For(names) = tls {
            let issued = authority.issue(names);
            site.write_private("certificate.pem", &issued.certificate);
            site.write_private("key.pem", &issued.private_key);
        }
        let recipe = recipe(engine);
        if let Some(recipe) = &recipe
            && let Err(complaint) = output(&mut recipe.initialise(&site), "")
        {
            panic!("cannot initialise {name}:\n{complaint}");
        }
        let (process, names) = Default::default();
        let server = Self(Arc::new(Shared {
            engine,
            recipe,
            process,
            names,
            site,
        }));
        server.start_again();
        server
    }

    /// An empty one, with a user who owns it.
    pub fn database(&self) -> Database {
        let name = self.fresh_name();
        let owner = Login {
            user: name.clone(),
            password: password(),
            database: name,
        };
        if let Some(recipe) = &self.0.recipe {
            self.sql(&recipe.create_database(&owner));
        }
        Database::new(self.clone(), owner)
    }

    /// As [`Database::sql`], in none of the tests' databases.
    pub fn sql(&self, sql: &str) -> String {
        self.run(&self.administrator(), sql)
            .unwrap_or_else(|error| panic!("{error}\nin: {sql}"))
    }

    /// `kill -9` for all its processes. It returns when they are gone.
    pub fn kill(&self) {
        self.0.kill();
    }

    /// A clean shutdown, which ends its clients' sessions. It returns when that is done.
    pub fn stop(&self) {
        if let Some(process) = self.0.process().take() {
            process.stop(self.recipe().stop_signal());
        }
    }

    /// With the same data, socket and port. It returns when the server takes logins.
    pub fn start_again(&self) {
        let Shared {
            recipe: Some(recipe),
            site,
            ..
        } = &*self.0
        else {
            return;
        };
        let mut running = self.0.process();
        assert!(running.is_none(), "the server is running already");
        let process = running.insert(Process::spawn(recipe.serve(site), &site.private("log")));
        wait_until("the server takes logins", || {
            assert!(
                !process.has_exited(),
                "the server did not start:\n{}",
                self.log()
            );
            self.socket().exists() && self.run(&self.administrator(), "SELECT 1;").is_ok()
        });
        // A jail is given the socket's whole directory.
        let _ = fs::remove_file(self.socket().with_added_extension("lock"));
    }

    pub fn engine(&self) -> Engine {
        self.0.engine
    }

    /// Its first process, while it runs.
    pub fn process_id(&self) -> Option<u32> {
        self.0.process().as_ref().map(Process::id)
    }

    /// At 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.0.site.port
    }

    /// The socket's own path. Nothing else is in its directory.
    pub fn socket(&self) -> PathBuf {
        self.recipe().socket(&self.0.site)
    }

    /// The authority that signed its certificate. Any user can read the file.
    pub fn ca_file(&self) -> PathBuf {
        self.0.site.public("ca.pem")
    }

    pub fn ca_pem(&self) -> String {
        fs::read_to_string(self.ca_file()).unwrap()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.0.site.private("log")).unwrap_or_default()).into()
    }

    pub(crate) fn recipe(&self) -> &dyn Recipe {
        self.0.recipe.as_deref().expect("SQLite has no server")
    }

    pub(crate) fn administrator(&self) -> Login {
        self.recipe().administrator(&self.0.site)
    }

    pub(crate) fn fresh_name(&self) -> String {
        format!("test{}", self.0.names.fetch_add(1, Ordering::Relaxed))
    }

    pub(crate) fn file(&self, database: &str) -> PathBuf {
        self.0.site.public(&format!("{database}.db"))
    }

    pub(crate) fn run(&self, login: &Login, sql: &str) -> Result<String, String> {
        if let Some(recipe) = &self.0.recipe {
            return output(&mut recipe.client(&self.0.site, login), sql);
        }
        let mut client = isolated("sqlite3");
        client.args([
            "-init",
            "/dev/null",
            "-batch",
            "-bail",
            "-tabs",
            "-nullvalue",
            "NULL",
        ]);
        output(
            client
                .args(["-cmd", ".timeout 60000"])
                .arg(self.file(&login.database)),
            sql,
        )
    }
}

impl Shared {
    fn process(&self) -> MutexGuard<'_, Option<Process>> {
        self.process.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn kill(&self) {
        if let (Some(process), Some(recipe)) = (self.process().take(), &self.recipe) {
            drop(process);
            recipe.clear_after_kill(&self.site);
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.kill();
    }
}
