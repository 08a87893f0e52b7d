//! Makes a plan ready to run. All that can fail is done here, before any process starts or stops.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use casemate_wire::control::{Member, Role};
use casemate_wire::log::Level;
use rustix::fs::Mode;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit, umask};

use crate::claims::{self, Claims};
use crate::error::Step;
use crate::jail::{Jail, Walls, check_host_path};
use crate::listener::Listener;
use crate::program::Program;
use crate::restart::RestartPolicy;
use crate::state::{StateDirectory, create_private, open_for_append};
use crate::storage::{self, Storage};
use crate::users::UserMap;
use crate::{Directory, Error, Launch, Layer, MemberPlan, Plan, is_root, trust};

pub(crate) const ACCESS_LOG: &str = "access.log";
pub(crate) const SERVICE_LOG: &str = "service.log";

/// What stays the same for as long as the launcher runs.
pub(crate) struct Host {
    pub state: StateDirectory,
    pub walls: Rc<Walls>,
    /// The daemons are this very program, whatever has been installed since.
    pub own_program: Rc<Program>,
    /// Absent without root.
    users: Option<UserMap>,
    activated: Vec<Listener>,
    swept: BTreeSet<PathBuf>,
}

#[derive(Clone)]
pub(crate) struct Site {
    pub logs: Rc<Logs>,
    pub log_level: Level,
    pub core_files: usize,
    pub slots: BTreeMap<Member, Slot>,
}

/// The launcher opens the files, so the logger can neither read nor remove them.
pub(crate) struct Logs {
    pub directory: PathBuf,
    pub access: Arc<OwnedFd>,
    pub service: Arc<OwnedFd>,
}

#[derive(Clone)]
pub(crate) struct Slot {
    pub plan: MemberPlan,
    pub listener: Option<Listener>,
    pub edition: Rc<Edition>,
}

/// One version of a member. Two sites share it if the member is the same in both.
pub(crate) struct Edition {
    pub jail: Jail,
    pub log_level: Level,
    pub record: RefCell<Record>,
}

#[derive(Default)]
pub(crate) struct Record {
    /// Its processes that have not been told to stop.
    pub live: usize,
    pub was_ready: bool,
    pub is_finished: bool,
    pub is_broken: bool,
    pub restarts: RestartPolicy,
    pub rests_until: Option<Instant>,
    pub failures: u32,
    pub last_failure: Option<String>,
}

impl Host {
    pub(crate) fn open(plan: &Plan) -> Result<Self, Error> {
        let activated = Listener::activated()?;
        let mut wanted = plan
            .members
            .iter()
            .filter_map(|member| member.launch.listens_on);
        if let Some(stray) = activated
            .iter()
            .find(|socket| !wanted.clone().any(|address| socket.serves(address)))
        {
            let cause = format!(
                "systemd passed a socket for {}, and no listener has that address",
                stray.address
            );
            let example = wanted
                .next()
                .map_or_else(String::new, |address| address.to_string());
            return Err(Error::new(cause).help(format_args!(
                "write `ListenStream={example}` in the socket unit"
            )));
        }
        // Children inherit both. Each connection takes a descriptor in two of them.
        umask(Mode::from_raw_mode(0o077));
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: maximum,
                maximum,
            },
        )
        .step("raise the limit on open files")?;

        let walls = Walls::probe(&plan.waived)?;
        let state = StateDirectory::open(&plan.state_directory)?;
        if is_root() && !walls.has(Layer::Mount) {
            state.let_members_pass()?;
        }
        let users = is_root()
            .then(|| UserMap::open(state.path(), Claims::open(claims::DIRECTORY.as_ref())?));
        let own_program = Program {
            name: "casemate".into(),
            ..Program::stage("/proc/self/exe".as_ref(), &state.programs())?
        };
        Ok(Self {
            users: users.transpose()?,
            own_program: own_program.into(),
            walls: walls.into(),
            state,
            activated,
            swept: BTreeSet::new(),
        })
    }

    /// Whatever is the same as in `old` is shared with it.
    pub(crate) fn prepare(&mut self, plan: Plan, old: Option<&Site>) -> Result<Site, Error> {
        if plan.waived != self.walls.waived
            || plan.state_directory.canonicalize().ok().as_deref() != Some(self.state.path())
        {
            return Err(
                Error::new("a reload cannot change the state directory or `waive`")
                    .help("undo that, or stop the site and start it again"),
            );
        }
        let mut site = Site {
            logs: Logs::open(&plan.log_directory)?,
            log_level: plan.log_level,
            core_files: plan.core_files,
            slots: BTreeMap::new(),
        };
        let shared = plan
            .members
            .iter()
            .flat_map(|member| &member.launch.grants.directories);
        let mut private = vec![self.state.path().to_owned(), site.logs.directory.clone()];
        private.extend(shared.filter_map(|directory| directory.path.clone()));
        private.extend(plan.secret_files);
        private.extend(private.clone().iter().flat_map(|path| path.canonicalize()));

        for plan in plan.members {
            let location = plan.location.clone();
            let slot = self
                .slot(plan, &site, old, &private)
                .map_err(|error| error.at(&location))?;
            site.slots.insert(slot.plan.member.clone(), slot);
        }
        if let Some(users) = &self.users {
            plan.trusted
                .iter()
                .try_for_each(|file| trust::require_out_of_reach(file, |id| users.is_jailed(id)))?;
        }
        Ok(site)
    }

    /// A new edition of a member, from its program's file as it is now.
    pub(crate) fn renew(&mut self, plan: &MemberPlan, site: &Site) -> Result<Rc<Edition>, Error> {
        if let Some((users, file)) = self.users.as_ref().zip(plan.launch.program.as_ref()) {
            trust::require_out_of_reach(file, |id| users.is_jailed(id))?;
        }
        let program = match &plan.launch.program {
            Some(file) => Program::stage(file, &self.state.programs())?.into(),
            None => self.own_program.clone(),
        };
        let name = plan.member.to_string();
        let keeps_files = matches!(plan.member.role, Role::Service | Role::Proxy);
        let directories = plan
            .launch
            .grants
            .directories
            .iter()
            .map(|directory| Ok((directory.clone(), self.shared(directory)?)));
        let jail = Jail {
            directories: directories.collect::<Result<_, Error>>()?,
            home: keeps_files.then(|| self.storage(&name, None)).transpose()?,
            user: self
                .users
                .as_mut()
                .map(|users| users.user(&name))
                .transpose()?,
            member: plan.member.clone(),
            launch: plan.launch.clone(),
            walls: self.walls.clone(),
            program,
            may_dump_core: keeps_files && site.core_files > 0,
            site: self.state.jail(),
        };
        Ok(Rc::new(Edition {
            jail,
            log_level: site.log_level,
            record: RefCell::default(),
        }))
    }

    fn slot(
        &mut self,
        plan: MemberPlan,
        site: &Site,
        old: Option<&Site>,
        private: &[PathBuf],
    ) -> Result<Slot, Error> {
        let edition = match old.and_then(|old| old.unchanged(&plan, site)) {
            Some(edition) => edition,
            None => self.renew(&plan, site)?,
        };
        let mut paths = plan.launch.grants.paths.iter();
        paths.try_for_each(|path| check_host_path(path, &edition.jail.program, private))?;

        let listener = plan.launch.listens_on.map(|address| {
            let own = old
                .and_then(|old| old.slots.get(&plan.member))
                .filter(|slot| slot.plan.launch.listens_on == Some(address));
            let bound = old
                .iter()
                .flat_map(|old| old.slots.values())
                .flat_map(|slot| &slot.listener);
            let open = (own.and_then(|slot| slot.listener.as_ref())).or_else(|| {
                bound
                    .chain(&self.activated)
                    .find(|listener| listener.serves(address))
            });
            open.cloned().map_or_else(|| Listener::bind(address), Ok)
        });
        Ok(Slot {
            listener: listener.transpose()?,
            plan,
            edition,
        })
    }

    fn shared(&mut self, directory: &Directory) -> Result<Storage, Error> {
        if is_root() && !self.walls.has(Layer::Mount) {
            return Err(
                Error::new("as root, a shared directory needs the mount namespace")
                    .help("remove \"mount\" from `waive`"),
            );
        }
        (directory.path.as_deref()).map_or(Ok(()), storage::require_unused)?;
        self.storage(
            &format!("directory.{}", directory.name),
            directory.path.as_deref(),
        )
    }

    fn storage(&mut self, name: &str, path: Option<&Path>) -> Result<Storage, Error> {
        let owner = self
            .users
            .as_mut()
            .map(|users| users.user(name))
            .transpose()?;
        let storage = Storage::open(path.unwrap_or(&self.state.path().join(name)), owner)?;
        if self.swept.insert(storage.path.clone()) {
            storage.sweep();
        }
        Ok(storage)
    }
}

impl Site {
    /// The running edition of a member, if its processes can go on as they are in the site `new`.
    fn unchanged(&self, plan: &MemberPlan, new: &Site) -> Option<Rc<Edition>> {
        let edition = &self.slots.get(&plan.member)?.edition;
        let jail = &edition.jail;
        let apart_from_program = |launch: &Launch| Launch {
            program: None,
            ..launch.clone()
        };
        // The logger and the monitor log next to nothing, and are never replaced.
        let is_same = matches!(plan.member.role, Role::Logger | Role::Monitor)
            || (edition.log_level == new.log_level
                && jail.may_dump_core == (jail.home.is_some() && new.core_files > 0)
                && apart_from_program(&jail.launch) == apart_from_program(&plan.launch)
                && plan
                    .launch
                    .program
                    .as_ref()
                    .is_none_or(|file| jail.program.is_copy_of(file)));
        is_same.then(|| edition.clone())
    }

    pub(crate) fn slot_of(&self, edition: &Rc<Edition>) -> Option<&Slot> {
        self.slots
            .get(&edition.jail.member)
            .filter(|slot| Rc::ptr_eq(&slot.edition, edition))
    }
}

impl Logs {
    pub(crate) fn open(directory: &Path) -> Result<Rc<Self>, Error> {
        create_private(directory)?;
        let open = |name| Ok(Arc::new(open_for_append(&directory.join(name))?.into()));
        Ok(Rc::new(Self {
            directory: directory
                .canonicalize()
                .step(format_args!("resolve {}", directory.display()))?,
            access: open(ACCESS_LOG)?,
            service: open(SERVICE_LOG)?,
        }))
    }
}
