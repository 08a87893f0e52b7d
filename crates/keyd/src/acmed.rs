//! Answers one acmed's questions, one at a time.

use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use casemate_home::Mistake;
use casemate_wire::ChannelError;
use casemate_wire::acme::{Answer, Question};
use casemate_wire::control::Instance;

use crate::keyring::Keyring;
use crate::shared::Shared;

/// How long the dispatchers have to start, and to read the challenges.
const PATIENCE: Duration = Duration::from_secs(60);
/// After each answer. Most questions touch the disk, and handshakes must not wait behind a flood
/// of them.
pub(crate) const REST: Duration = Duration::from_millis(50);

pub(crate) async fn serve(shared: Rc<Shared>, acmed: Instance, end: OwnedFd) -> ChannelError {
    let Err(error) = converse(&shared, acmed, end).await;
    take_down(&shared, acmed);
    error
}

async fn converse(
    shared: &Shared,
    acmed: Instance,
    end: OwnedFd,
) -> Result<Infallible, ChannelError> {
    let (mut writer, mut reader) = casemate_wire::open::<Answer, Question>(end);
    loop {
        let answer = answer(shared, acmed, reader.receive().await?).await;
        let answer = answer.unwrap_or_else(|mistake| Answer::Refused(mistake.to_string()));
        (writer.push(&answer, None))
            .map_err(|error| ChannelError::Io(std::io::Error::other(error)))?;
        writer.flush().await?;
        tokio::time::sleep(REST).await;
    }
}

async fn answer(shared: &Shared, acmed: Instance, question: Question) -> Result<Answer, Mistake> {
    match question {
        Question::Wanted => {
            shared.change(Keyring::refresh);
            return Ok(Answer::Wanted(shared.keyring().wanted()));
        }
        Question::Request(id) => {
            let request = shared.keyring().request(&id, SystemTime::now());
            return request.map(Answer::Request);
        }
        Question::PutUp(id, challenges) => {
            let listeners = shared.change(|keyring, now| keyring.put_up(&id, &challenges, now))?;
            shared.challenger.set(Some(acmed));
            let followed = tokio::time::timeout(PATIENCE, shared.followed_by(&listeners));
            followed.await.map_err(|_| {
                Mistake::new(
                    "no dispatcher is ready to answer the challenge",
                    "see `casemate status`",
                )
            })?;
        }
        Question::Store(id, chain) => {
            shared.change(|keyring, now| keyring.store(&id, &chain, now))?;
        }
        Question::TakeDown => take_down(shared, acmed),
    }
    Ok(Answer::Done)
}

/// Not those of its successor.
fn take_down(shared: &Shared, acmed: Instance) {
    if shared.challenger.get() == Some(acmed) {
        shared.challenger.set(None);
        shared.change(Keyring::take_down);
    }
}
