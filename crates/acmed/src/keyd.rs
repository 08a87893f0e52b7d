//! The channel to the current keyd. An order goes on when keyd is replaced: the next one is given
//! the challenges, and asked what the last did not answer.

use std::convert::Infallible;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use casemate_child::Reporter;
use casemate_wire::ChannelError;
use casemate_wire::acme::{Answer, Question, Wanted};
use casemate_wire::control::Peer;
use tokio::sync::{Notify, mpsc, oneshot};

use crate::failure::Failure;

type Asked = (Question, oneshot::Sender<Answer>);

#[derive(Clone)]
pub(crate) struct Keyd {
    questions: mpsc::Sender<Asked>,
    replaced: Rc<Notify>,
}

impl Keyd {
    /// `ends` has each new channel from the launcher.
    pub(crate) fn new(ends: mpsc::UnboundedReceiver<(Peer, OwnedFd)>, reporter: Reporter) -> Self {
        let (questions, queue) = mpsc::channel(1);
        let replaced = Rc::new(Notify::new());
        let conversation = Conversation {
            queue,
            unanswered: None,
            challenges: None,
        };
        tokio::task::spawn_local(conversation.follow(ends, replaced.clone(), reporter));
        Self {
            questions,
            replaced,
        }
    }

    /// Waits until there is a new keyd, which may want other certificates. Cancel-safe.
    pub(crate) async fn replaced(&self) {
        self.replaced.notified().await;
    }

    pub(crate) async fn wanted(&self) -> Vec<Wanted> {
        match self.ask(Question::Wanted).await {
            Ok(Answer::Wanted(wanted)) => wanted,
            _ => Vec::new(),
        }
    }

    pub(crate) async fn request(&self, id: &str) -> Result<Vec<u8>, Failure> {
        match self.ask(Question::Request(id.to_owned())).await? {
            Answer::Request(der) => Ok(der),
            _ => Err(Failure("keyd gave no signing request".to_owned())),
        }
    }

    /// Waits for a keyd, if there is none.
    pub(crate) async fn ask(&self, question: Question) -> Result<Answer, Failure> {
        let (reply, answer) = oneshot::channel();
        let _ = self.questions.send((question, reply)).await;
        match answer.await {
            Ok(Answer::Refused(why)) => Err(Failure(why)),
            Ok(answer) => Ok(answer),
            // The process is about to exit.
            Err(_) => std::future::pending().await,
        }
    }
}

struct Conversation {
    queue: mpsc::Receiver<Asked>,
    unanswered: Option<Asked>,
    /// The question that put up those that are up.
    challenges: Option<Question>,
}

impl Conversation {
    async fn follow(
        mut self,
        mut ends: mpsc::UnboundedReceiver<(Peer, OwnedFd)>,
        replaced: Rc<Notify>,
        reporter: Reporter,
    ) {
        let mut next = ends.recv().await;
        while let Some((peer, end)) = next {
            next = tokio::select! {
                biased;
                next = ends.recv() => next,
                Err(error) = self.hold(end) => {
                    reporter.channel_ended(&peer, &error);
                    ends.recv().await
                }
            };
            replaced.notify_one();
        }
    }

    /// Cancel-safe.
    async fn hold(&mut self, end: OwnedFd) -> Result<Infallible, ChannelError> {
        let (mut writer, mut reader) = casemate_wire::open::<Question, Answer>(end);
        let mut exchange = async |question: &Question| {
            if let Err(error) = writer.push(question, None) {
                return Ok(Answer::Refused(format!("cannot ask keyd: {error}")));
            }
            writer.flush().await?;
            reader.receive().await
        };
        if let Some(challenges) = &self.challenges {
            exchange(challenges).await?;
        }
        loop {
            if self.unanswered.is_none() {
                self.unanswered = self.queue.recv().await;
            }
            let (question, _) = self.unanswered.as_ref().ok_or(ChannelError::Closed)?;
            let answer = exchange(question).await?;
            let (question, reply) = self.unanswered.take().expect("it was just asked");
            match question {
                Question::PutUp(..) => self.challenges = Some(question),
                Question::TakeDown => self.challenges = None,
                _ => {}
            }
            let _ = reply.send(answer);
        }
    }
}
