//! All that can be set up, and can fail, before any process starts.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::Arc;

use casemate_wire::control::Role;
use casemate_wire::log::Level;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::error::Step;
use crate::jail::{Jail, Walls};
use crate::listener::Listener;
use crate::program::{self, Program};
use crate::state::{StateDirectory, create_private, open_for_append};
use crate::users::UserMap;
use crate::{Error, MemberPlan, Plan};

pub(crate) struct Site {
    pub state: StateDirectory,
    pub walls: Walls,
    pub logs: Logs,
    pub members: Vec<Prepared>,
}

/// The launcher opens the files, so the logger can neither read nor remove them.
pub(crate) struct Logs {
    pub level: Level,
    pub access: Arc<OwnedFd>,
    pub service: Arc<OwnedFd>,
}

pub(crate) struct Prepared {
    pub plan: MemberPlan,
    pub jail: Jail,
    pub listener: Option<Listener>,
}

impl Site {
    pub(crate) fn prepare(plan: Plan) -> Result<Self, Error> {
        raise_descriptor_limit()?;
        // The lock is the first file that stays open, so nothing that a child needs gets the number
        // that is kept for its control channel.
        let state = StateDirectory::open(&plan.state_directory)?;
        let walls = Walls::probe(&state.jail())?;
        let mut users = UserMap::open(state.path())?;
        let mut programs = BTreeMap::new();

        let mut members = Vec::new();
        for plan in plan.members {
            let member = &plan.member;
            let listener = plan
                .listens_on
                .map(Listener::bind)
                .transpose()
                .map_err(|error| error.of(member))?;
            if !programs.contains_key(&plan.program) {
                let program = Program::stage(&plan.program, &state.programs())
                    .map_err(|error| error.of(member))?;
                programs.insert(plan.program.clone(), Rc::new(program));
            }
            let user = (walls == Walls::Full)
                .then(|| users.user(member))
                .transpose()?;
            let keeps_files = matches!(member.role, Role::Service | Role::Proxy);
            let jail = Jail {
                member: member.clone(),
                walls,
                user,
                program: programs[&plan.program].clone(),
                arguments: plan.arguments.clone(),
                home: keeps_files.then(|| state.home(member, user)).transpose()?,
                site: state.jail(),
            };
            members.push(Prepared {
                plan,
                jail,
                listener,
            });
        }
        program::prune(&state.programs(), |copy| {
            programs.values().any(|program| program.copy == copy)
        })
        .step("remove old copies of programs")?;

        create_private(&plan.log_directory)?;
        let open = |name| {
            Ok(Arc::new(
                open_for_append(&plan.log_directory.join(name))?.into(),
            ))
        };
        let logs = Logs {
            level: plan.log_level,
            access: open("access.log")?,
            service: open("service.log")?,
        };
        Ok(Self {
            state,
            walls,
            logs,
            members,
        })
    }
}

/// Children inherit it, and each connection takes a descriptor in two of them.
fn raise_descriptor_limit() -> Result<(), Error> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let current = maximum;
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).step("raise the limit on open files")
}
