//! What is to run. The launcher knows members, channels and jails; what a member does, and what
//! its settings mean, is not its business.

use std::net::SocketAddr;
use std::path::PathBuf;

use casemate_wire::Encoded;
use casemate_wire::control::Member;
use casemate_wire::log::Level;

#[derive(Clone, Debug)]
pub struct Plan {
    pub state_directory: PathBuf,
    pub log_directory: PathBuf,
    pub log_level: Level,
    pub members: Vec<MemberPlan>,
}

#[derive(Clone, Debug)]
pub struct MemberPlan {
    pub member: Member,
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub settings: Encoded,
    /// The members that it gets a channel to, whenever they are ready.
    pub uses: Vec<Member>,
    /// The members that must finish before it starts.
    pub after: Vec<Member>,
    /// Whether exiting with status 0 means that its work is done.
    pub may_finish: bool,
    pub listens_on: Option<SocketAddr>,
}
