//! Commands and flags.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

/// Run a web site as small services, each in a jail of its own
#[derive(Parser)]
#[command(name = "casemate", version)]
pub(crate) struct Arguments {
    #[command(flatten)]
    pub site: SiteArguments,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
pub(crate) struct SiteArguments {
    /// The site's config
    #[arg(
        short,
        long,
        global = true,
        value_name = "FILE",
        default_value = "casemate.toml"
    )]
    pub config: PathBuf,
    /// Merge casemate.NAME.toml over the config
    #[arg(long, global = true, value_name = "NAME")]
    pub env: Option<String>,
    /// Where the site keeps its data and logs [default: casemate.state beside the config, or
    /// casemate.root-state as root]
    #[arg(long, global = true, value_name = "DIR")]
    pub state_dir: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Build the site's packages, and run it
    Dev {
        #[command(flatten)]
        serving: Serving,
        /// The cargo profile to build with
        #[arg(long, value_name = "NAME", default_value = "release")]
        profile: String,
    },
    /// Run what is built; never calls cargo
    Run {
        #[command(flatten)]
        serving: Serving,
    },
    /// Check the config and the SQL files, and start nothing
    Check,
    #[command(hide = true)]
    Daemon {
        daemon: Daemon,
        /// Only for `ps`
        name: Option<String>,
    },
}

#[derive(Args)]
pub(crate) struct Serving {
    /// Use this in place of the first listener's address, such as 127.0.0.1:3000
    #[arg(long, value_name = "ADDRESS")]
    pub listen: Option<SocketAddr>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Daemon {
    Dispatcher,
    Dbproxy,
    Logger,
}
