//! axum's WebSockets need an `OnUpgrade`, which only hyper can make. So hyper is shown a request
//! of no interest on a connection that exists only in memory. Once the handler has answered 101,
//! that connection turns into the stream's two bodies.

use std::cell::Cell;
use std::convert::Infallible;
use std::future::ready;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use axum::body::{Body, Bytes};
use axum::http::header::UPGRADE;
use axum::http::{Request, Response, StatusCode, Version};
use axum::response::IntoResponse;
use casemate_loan::{Cancellation, Cancelled, Inflow, Reply};
use casemate_wire::relay::Piece;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use tokio::sync::oneshot;

use super::response;

const OPENING: &[u8] = b"GET / HTTP/1.1\r\nupgrade: a\r\n\r\n";

pub(super) fn is_asked(request: &Request<Body>) -> bool {
    request.version() == Version::HTTP_11 && request.headers().contains_key(UPGRADE)
}

/// Dropping it fails the request's `OnUpgrade`.
pub(super) struct Offer {
    hyper: Pin<Box<dyn Future<Output = hyper::Result<()>>>>,
    switch: oneshot::Sender<Reply>,
}

impl Offer {
    /// Gives the request an `OnUpgrade`.
    pub(super) fn make(request: &mut Request<Body>, inflow: Inflow) -> Option<Self> {
        let (switch, switched) = oneshot::channel();
        let tunnel = Tunnel {
            inflow,
            unread: Bytes::from_static(OPENING),
            outlet: Outlet::Awaited(switched),
        };
        let slot = Rc::new(Cell::new(None));
        let filled = slot.clone();
        let service = service_fn(move |opening| {
            filled.set(Some(hyper::upgrade::on(opening)));
            ready(Ok::<_, Infallible>(
                StatusCode::SWITCHING_PROTOCOLS.into_response(),
            ))
        });
        let hyper = http1::Builder::new()
            .half_close(true)
            .serve_connection(tunnel, service);
        let mut hyper = Box::pin(hyper.with_upgrades());
        // It gets as far as writing its 101.
        let _ = hyper.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        request.extensions_mut().insert(slot.take()?);
        Some(Self { hyper, switch })
    }

    /// Sends the handler's 101. The stream then lasts until the handler drops its connection.
    pub(super) async fn accept(
        self,
        response: Response<Body>,
        mut reply: Reply,
        cancellation: Cancellation,
    ) {
        let head = match response::head_of(&response.into_parts().0, None) {
            Ok(head) => head,
            Err(error) => {
                return response::send(
                    response::too_large(error),
                    None,
                    false,
                    reply,
                    cancellation,
                )
                .await;
            }
        };
        if reply.respond(head, Piece::default()).is_ok()
            && self.switch.send(reply).is_ok()
            && let Err(error) = self.hyper.await
        {
            tracing::debug!("an upgrade failed: {error}");
        }
    }
}

struct Tunnel {
    inflow: Inflow,
    unread: Bytes,
    outlet: Outlet,
}

enum Outlet {
    Awaited(oneshot::Receiver<Reply>),
    Open(Reply),
    Closed,
}

impl Tunnel {
    /// It ends both directions, as a stream cannot be half closed by its service.
    fn close(&mut self) {
        if let Outlet::Open(mut reply) = std::mem::replace(&mut self.outlet, Outlet::Closed) {
            reply.finish();
        }
    }
}

impl Read for Tunnel {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        mut buffer: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        if self.unread.is_empty() {
            self.unread = match self.outlet {
                // hyper has its own 101 to write first, and is woken for that.
                Outlet::Awaited(_) => return Poll::Pending,
                Outlet::Open(_) => {
                    let piece = ready!(self.inflow.poll_next(cx)).map_err(reset)?;
                    piece.unwrap_or_default().into()
                }
                Outlet::Closed => Bytes::new(),
            };
        }
        let length = self.unread.len().min(buffer.remaining());
        buffer.put_slice(&self.unread.split_to(length));
        Poll::Ready(Ok(()))
    }
}

impl Write for Tunnel {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        match &mut self.outlet {
            // hyper's own 101, which comes in one write, goes nowhere.
            Outlet::Awaited(switched) => {
                self.outlet =
                    ready!(Pin::new(switched).poll(cx)).map_or(Outlet::Closed, Outlet::Open);
                Poll::Ready(Ok(bytes.len()))
            }
            Outlet::Open(reply) => {
                let length = ready!(reply.poll_credit(cx))
                    .map_err(reset)?
                    .min(bytes.len());
                let (bytes, is_last) = (bytes[..length].to_vec(), false);
                reply.put(Piece { bytes, is_last });
                Poll::Ready(Ok(length))
            }
            Outlet::Closed => Poll::Ready(Err(io::ErrorKind::BrokenPipe.into())),
        }
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.close();
        Poll::Ready(Ok(()))
    }
}

impl Drop for Tunnel {
    fn drop(&mut self) {
        self.close();
    }
}

fn reset(cause: Cancelled) -> io::Error {
    io::Error::new(io::ErrorKind::ConnectionReset, cause)
}
