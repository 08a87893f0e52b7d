//! Reads one service's channel, and believes none of it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use casemate_wire::database::{Call, Failure, Handle, MAX_HANDLES, Signature, ToProxy, is_name};
use casemate_wire::{ChannelError, Reader, Violation};

use crate::Grant;
use crate::binding::Binding;
use crate::catalog::{Catalog, Entry};
use crate::link::{Job, Link};
use crate::service::Service;
use crate::turns::Turns;

/// The longest from a call's arrival to its end, whatever its context claims.
const MAX_DEADLINE: Duration = Duration::from_secs(10);

pub(crate) struct Session {
    reader: Reader<ToProxy>,
    link: Rc<Link>,
    handles: HashMap<Handle, Target>,
    catalog: Rc<Catalog>,
    turns: Rc<Turns>,
}

enum Target {
    Unknown(String),
    /// The error says how the signatures differ.
    Known(Rc<Entry>, Result<Rc<Binding>, String>),
}

impl Session {
    pub(crate) fn new(
        service: Rc<Service>,
        grant: &Grant,
        catalog: Rc<Catalog>,
        turns: Rc<Turns>,
        end: OwnedFd,
    ) -> Self {
        let (writer, reader) = casemate_wire::open(end);
        let link = Rc::new(Link::new(service, catalog.granted(grant), writer));
        turns.join(link.clone());
        Self {
            reader,
            link,
            handles: HashMap::new(),
            catalog,
            turns,
        }
    }

    /// Serves the channel until it ends, then cancels its calls and hangs up.
    pub(crate) async fn run(mut self) -> ChannelError {
        let Err(error) = self.serve().await;
        self.turns.leave(&self.link);
        self.reader.hang_up();
        error
    }

    async fn serve(&mut self) -> Result<Infallible, ChannelError> {
        loop {
            tokio::select! {
                biased;
                () = self.link.stalled() => self.link.caught_up().await,
                first = self.reader.receive() => self.handle_all_read(first?).await?,
            }
            // Only now, so that the look-ups that arrived together run together.
            self.turns.wake();
        }
    }

    async fn handle_all_read(&mut self, first: ToProxy) -> Result<(), ChannelError> {
        let now = Instant::now();
        self.handle(first, now)?;
        while !self.link.is_stalled()
            && let Some(message) = self.reader.buffered()?
        {
            self.handle(message, now)?;
            // A service that floods its channel takes turns with the others.
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    fn handle(&mut self, message: ToProxy, now: Instant) -> Result<(), Violation> {
        match message {
            ToProxy::Bind(handle, signature) => self.bind(handle, signature),
            ToProxy::Call(call) => self.call(call, now),
            ToProxy::Cancel(id) => {
                self.link.cancel(id);
                Ok(())
            }
        }
    }

    fn bind(&mut self, handle: Handle, signature: Signature) -> Result<(), Violation> {
        if handle.0 as usize >= MAX_HANDLES || self.handles.contains_key(&handle) {
            return Err(Violation::Rule("it bound a handle that is not free"));
        }
        let mut fields = signature.parameters.iter().chain(&signature.columns);
        if !is_name(&signature.name) || !fields.all(|field| is_name(&field.name)) {
            return Err(Violation::Rule("it bound a name that no SQL file can have"));
        }
        let target = match self.catalog.get(&signature.name) {
            Some(entry) => {
                let binding = Binding::new(&signature, &entry.procedure.signature);
                Target::Known(entry.clone(), binding.map(Rc::new))
            }
            None => Target::Unknown(signature.name),
        };
        self.handles.insert(handle, target);
        Ok(())
    }

    fn call(&self, call: Call, now: Instant) -> Result<(), Violation> {
        let Some(target) = self.handles.get(&call.handle) else {
            return Err(Violation::Rule("it called a handle that it had not bound"));
        };
        let id = call.id;
        if self.link.is_unanswered(id) {
            return Err(Violation::Rule("it gave two unanswered calls one id"));
        }
        let job = self.job(target, call, now);
        if let Err(failure) = job.and_then(|job| self.link.admit(job)) {
            self.link.refuse(id, failure);
        }
        Ok(())
    }

    fn job(&self, target: &Target, call: Call, now: Instant) -> Result<Job, Failure> {
        let (entry, binding) = self.resolve(target)?;
        let claimed = call.context.deadline_ms;
        let claimed = claimed.map_or(MAX_DEADLINE, |ms| Duration::from_millis(ms.into()));
        let arguments = binding.arguments(call.arguments)?;
        let deadline = now + claimed.min(MAX_DEADLINE);
        Ok(Job::new(call.id, entry, binding, arguments, deadline))
    }

    fn resolve(&self, target: &Target) -> Result<(Rc<Entry>, Rc<Binding>), Failure> {
        let service = &self.link.service;
        match target {
            Target::Unknown(name) => {
                let (caller, database) = (&service.name, &self.catalog.database);
                service.log(|| {
                    format!("service `{caller}` called `{database}.{name}`, which is not declared")
                });
                Err(Failure::Unknown)
            }
            Target::Known(entry, binding) => {
                // First, so that a mismatch tells nothing about a procedure that is not granted.
                self.link.check_grant(entry)?;
                let binding = binding.clone().map_err(Failure::Mismatch);
                let binding = binding.inspect_err(|failure| service.log_failure(entry, failure))?;
                Ok((entry.clone(), binding))
            }
        }
    }
}
