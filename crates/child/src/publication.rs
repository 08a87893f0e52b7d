//! Reads the one message that a channel from pubd carries.

use std::os::fd::OwnedFd;
use std::time::Duration;

use casemate_wire::ChannelError;
use casemate_wire::publish::Publication;
use tokio::task::JoinHandle;

/// How long later orders wait for a publication. A ping is among them, and a process that left it
/// unanswered for pubd's fault would be killed as hung.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Subscription {
    /// A read that outlasted its patience.
    late: Option<JoinHandle<()>>,
}

impl Subscription {
    /// Returns once `deliver` has had the publication, or pubd has taken too long. After that it
    /// is still delivered when it comes, unless this has been called again.
    pub(crate) async fn renew(
        &mut self,
        end: OwnedFd,
        deliver: impl AsyncFnOnce(Publication) + 'static,
    ) {
        if let Some(older) = self.late.take() {
            older.abort();
        }
        let mut reading = tokio::task::spawn_local(async move {
            let (_, mut reader) = casemate_wire::open::<Publication, Publication>(end);
            match reader.receive().await {
                Ok(publication) => deliver(publication).await,
                // pubd has died, and a channel to the next one will come.
                Err(ChannelError::Closed) => {}
                Err(error) => tracing::error!("cannot read the templates from pubd: {error}"),
            }
        });
        if tokio::time::timeout(PATIENCE, &mut reading).await.is_err() {
            self.late = Some(reading);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use casemate_wire::Writer;
    use tokio::sync::mpsc;

    use super::*;

    /// Gives pubd's end. It has already spoken, if it is given something to say.
    async fn link(
        subscription: &mut Subscription,
        delivered: &mpsc::UnboundedSender<String>,
        vars: Option<&str>,
    ) -> Writer<Publication> {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let (mut pubd, _) = casemate_wire::open::<Publication, Publication>(theirs.into());
        if let Some(vars) = vars {
            send(&mut pubd, vars).await.unwrap();
        }
        let delivered = delivered.clone();
        let deliver = async move |it: Publication| delivered.send(it.vars).unwrap();
        subscription.renew(ours.into(), deliver).await;
        pubd
    }

    async fn send(pubd: &mut Writer<Publication>, vars: &str) -> Result<(), ChannelError> {
        let publication = Publication {
            vars: vars.to_owned(),
            ..Publication::default()
        };
        pubd.push(&publication, None).unwrap();
        pubd.flush().await
    }

    #[test]
    fn a_late_publication_counts_unless_a_newer_link_has_come() {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().build_local(Default::default());
        runtime.unwrap().block_on(async {
            let (sender, mut delivered) = mpsc::unbounded_channel();
            let mut subscription = Subscription::default();
            let mut stalled = link(&mut subscription, &sender, None).await;
            send(&mut stalled, "late").await.unwrap();
            assert_eq!(delivered.recv().await.unwrap(), "late");

            let mut stalled = link(&mut subscription, &sender, None).await;
            link(&mut subscription, &sender, Some("newer")).await;
            assert_eq!(delivered.try_recv().unwrap(), "newer");
            let _ = send(&mut stalled, "older").await;
            drop(sender);
            assert_eq!(delivered.recv().await, None);
        });
    }
}
