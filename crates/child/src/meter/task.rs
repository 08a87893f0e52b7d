//! A future whose polls are spans.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::Payer;

/// Charges each poll of `future` to `payer`, or to the last that it has [switched](super::switch) to.
pub fn metered<F: Future>(payer: impl Into<Payer>, future: F) -> Metered<F> {
    let payer = payer.into();
    Metered { payer, future }
}

pin_project_lite::pin_project! {
    pub struct Metered<F> {
        payer: Payer,
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Metered<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let span = super::enter(*this.payer);
        let poll = this.future.poll(cx);
        if let (Some(last), _) = span.close() {
            *this.payer = last;
        }
        poll
    }
}
