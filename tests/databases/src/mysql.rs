//! MariaDB's programs and SQL, or MySQL's.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;

use crate::process::{isolated, unprivileged};
use crate::server::Recipe;
use crate::site::{Login, Site};

const SMALL: [&str; 3] = [
    "--innodb-buffer-pool-size=32M",
    "--innodb-log-file-size=16M",
    "--skip-name-resolve",
];

pub(crate) struct Mysql {
    server: PathBuf,
    client: PathBuf,
    is_mariadb: bool,
}

impl Mysql {
    /// Debian's MariaDB, unless `CASEMATE_TEST_MYSQL` names a directory with MySQL's own `mysqld`
    /// and `mysql`.
    pub(crate) fn find() -> Option<Self> {
        let (server, client, is_mariadb) =
            match env::var_os("CASEMATE_TEST_MYSQL").map(PathBuf::from) {
                Some(programs) => (programs.join("mysqld"), programs.join("mysql"), false),
                None => ("/usr/sbin/mariadbd".into(), "/usr/bin/mariadb".into(), true),
            };
        (server.exists() && client.exists()).then_some(Self {
            server,
            client,
            is_mariadb,
        })
    }
}

impl Recipe for Mysql {
    fn initialise(&self, site: &Site) -> Command {
        let password = &site.password;
        let first = format!(
            "ALTER USER root@localhost IDENTIFIED BY '{password}';\n\
             DROP USER IF EXISTS root@'127.0.0.1', root@'::1';\n"
        );
        site.write_private("first.sql", &first);
        let mut command;
        if self.is_mariadb {
            command = unprivileged("/usr/bin/mariadb-install-db".as_ref(), "KILL");
            command.args(["--no-defaults", "--skip-test-db"]);
            command.arg("--auth-root-authentication-method=normal");
        } else {
            command = unprivileged(&self.server, "KILL");
            command.args(["--no-defaults", "--initialize-insecure"]);
        }
        // A server that starts removes what looks like its own from `tmpdir`, so none is shared.
        command
            .args([site.option("datadir", "data"), site.option("tmpdir", "")])
            .args(SMALL);
        command.arg("--innodb-flush-log-at-trx-commit=0");
        command
    }

    fn serve(&self, site: &Site) -> Command {
        let mut command = unprivileged(&self.server, "KILL");
        command.arg("--no-defaults").args(SMALL);
        command.args([site.option("datadir", "data"), site.option("tmpdir", "")]);
        command.args([
            site.option("pid-file", "pid"),
            site.option("init-file", "first.sql"),
        ]);
        command.arg(format!("--socket={}", self.socket(site).display()));
        command.args(["--bind-address=127.0.0.1", &format!("--port={}", site.port)]);
        command.args(["--character-set-server=utf8mb4", "--max-connections=300"]);
        command.args(["--innodb-flush-log-at-trx-commit=1", "--key-buffer-size=1M"]);
        if self.is_mariadb {
            command.arg("--aria-pagecache-buffer-size=4M");
        } else {
            command.args(["--mysqlx=off", "--skip-log-bin", "--performance-schema=off"]);
        }
        if site.has_tls {
            command.arg(site.option("ssl-cert", "certificate.pem"));
            command.arg(site.option("ssl-key", "key.pem"));
        } else {
            command.arg(if self.is_mariadb {
                "--skip-ssl"
            } else {
                "--tls-version="
            });
        }
        command
    }

    fn stop_signal(&self) -> Signal {
        Signal::TERM
    }

    fn socket(&self, site: &Site) -> PathBuf {
        site.sockets().join("mysqld.sock")
    }

    fn administrator(&self, site: &Site) -> Login {
        Login {
            user: "root".into(),
            password: site.password.clone(),
            database: "mysql".into(),
        }
    }

    fn client(&self, site: &Site, login: &Login) -> Command {
        let mut command = isolated(&self.client);
        command.args(["--no-defaults", "--batch", "--raw", "--skip-column-names"]);
        command.args(["--default-character-set=utf8mb4", "--protocol=socket"]);
        command.arg(format!("--socket={}", self.socket(site).display()));
        command.args([&format!("--user={}", login.user), &login.database]);
        command.env("MYSQL_PWD", &login.password);
        command
    }

    fn create_database(
        &self,
        Login {
            user,
            password,
            database,
        }: &Login,
    ) -> String {
        format!(
            "CREATE DATABASE {database};
             CREATE USER {user} IDENTIFIED BY '{password}';
             GRANT ALL ON {database}.* TO {user};"
        )
    }

    fn create_data_user(
        &self,
        _: &str,
        Login {
            user,
            password,
            database,
        }: &Login,
    ) -> String {
        format!(
            "CREATE USER {user} IDENTIFIED BY '{password}';
             GRANT SELECT, INSERT, UPDATE, DELETE ON {database}.* TO {user};"
        )
    }
}
