//! The app's callback for Redis's credentials. The core calls it on a thread of its own, which waits for JavaScript.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use napi::bindgen_prelude::Function;
use napi::threadsafe_function::ThreadsafeFunctionCallMode;
use napi_derive::napi;
use ratewell::{Credentials, CredentialsProvider};

use crate::convert::Result;
use crate::handles::{self, Handle};

type Reply = Sender<std::result::Result<Credentials, String>>;

/// A promise may never settle, and must not stop the core from asking again.
const PATIENCE: Duration = Duration::from_secs(30);

/// `ask` is given a reply, to use once and then to release. It does not keep the process alive.
#[napi(catch_unwind)]
pub fn credentials_provider(ask: Function<'_, Handle, ()>) -> napi::Result<Handle> {
    let ask =
        ask.build_threadsafe_function::<Reply>().weak::<true>().build_callback(|call| Ok(handles::hold(call.value)))?;
    Ok(handles::hold(CredentialsProvider::new(move || {
        let (reply, answer) = mpsc::channel();
        ask.call(reply, ThreadsafeFunctionCallMode::NonBlocking);
        Ok(answer.recv_timeout(PATIENCE).map_err(|_| "it gave no answer")??)
    })))
}

#[napi(catch_unwind)]
pub fn give_credentials(reply: Handle, username: Option<String>, password: String) -> Result<()> {
    // Nobody is listening if the core has given up.
    let _ = handles::get::<Reply>(reply)?.send(Ok(Credentials::new(username, password)));
    Ok(())
}

#[napi(catch_unwind)]
pub fn fail_credentials(reply: Handle, reason: String) -> Result<()> {
    let _ = handles::get::<Reply>(reply)?.send(Err(reason));
    Ok(())
}
