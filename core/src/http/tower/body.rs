//! A response's body, which ends the request's passage when it ends.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body::{Body, Frame, SizeHint};

use crate::http::passage::Passage;

/// Finishes a passage when it is dropped, although a task that the handler spawned may still have a clone.
#[derive(Debug)]
pub(super) struct FinishOnDrop(pub Passage);

impl Drop for FinishOnDrop {
    fn drop(&mut self) {
        // Giving back goes on without its caller.
        drop(self.0.begin_finish());
    }
}

pin_project_lite::pin_project! {
    /// The body of a response from a [`RateLimitService`](crate::RateLimitService). The request keeps its
    /// slots until this has been sent or is dropped.
    #[derive(Debug)]
    pub struct RateLimitBody<B> {
        #[pin]
        inner: B,
        ending: Option<FinishOnDrop>,
    }
}

impl<B> RateLimitBody<B> {
    pub(super) fn new(inner: B, ending: Option<FinishOnDrop>) -> Self {
        Self { inner, ending }
    }
}

/// Other layers make their own responses from an empty body.
impl<B: Default> Default for RateLimitBody<B> {
    fn default() -> Self {
        Self::new(B::default(), None)
    }
}

/// Lets layers of this kind wrap each other.
impl<B: From<String>> From<String> for RateLimitBody<B> {
    fn from(text: String) -> Self {
        Self::new(text.into(), None)
    }
}

impl<B: Body> Body for RateLimitBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        let mut this = self.project();
        let frame = ready!(this.inner.as_mut().poll_frame(context));
        // Before the last frame is sent, so that the client's next request finds its slot free.
        if !matches!(frame, Some(Ok(_))) || this.inner.is_end_stream() {
            *this.ending = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
