//! The real proxies, on databases that last for one test.

use std::os::fd::OwnedFd;

use casemate_backend::Scratch;
use casemate_dbproxy::{Caller, Grant, Proxy};
use tokio::task::spawn_local;

use super::dispatcher::channel;
use super::plan::DatabasePlan;
use super::{Mistake, server};
use crate::database::Proxies;

/// No service can have this name, so the test spends none of a service's rates.
const OWNER: &str = "(test)";

#[derive(Default)]
pub(super) struct Databases {
    proxies: Vec<Proxy>,
    scratches: Vec<Scratch>,
}

impl Databases {
    /// Connects `owner` to each, and gives the service's ends by database. Even if it fails, the
    /// caller owes a [`Databases::close`].
    pub(super) async fn open(
        &mut self,
        plans: Vec<DatabasePlan>,
        service: &str,
        owner: &Proxies,
    ) -> Result<Vec<(String, OwnedFd)>, Mistake> {
        let mut ends = Vec::new();
        for plan in plans {
            let settings = plan.settings;
            if let Some(scratch) = plan.scratch {
                server::create(&scratch, settings.target.engine()).await?;
                self.scratches.push(scratch);
            }
            let proxy = server::past_crowds(async || Proxy::start(settings.clone()).await).await;
            self.proxies.push(proxy.map_err(|error| error.to_string())?);

            let names = settings.procedures.iter().map(|own| &own.signature.name);
            let everything = Grant {
                procedures: names.map(|name| (name.clone(), None)).collect(),
                token: None,
            };
            owner.connect(&settings.name, self.attach(OWNER, &everything)?);
            if let Some(grant) = &plan.grant {
                ends.push((settings.name, self.attach(service, grant)?));
            }
        }
        Ok(ends)
    }

    /// To the last proxy.
    fn attach(&self, caller: &str, grant: &Grant) -> Result<OwnedFd, Mistake> {
        let proxy = self.proxies.last().expect("one has just started");
        let (near, far) = channel()?;
        spawn_local(
            proxy
                .attach(Caller::Local(caller.to_owned()), grant, far)
                .run(),
        );
        Ok(near)
    }

    pub(super) async fn close(self) {
        for proxy in self.proxies {
            proxy.close().await;
        }
        for scratch in self.scratches {
            if let Err(error) = server::past_crowds(async || scratch.remove().await).await {
                let name = scratch.name();
                eprintln!("warning: cannot drop the test's database `{name}`: {error}");
            }
        }
    }
}
