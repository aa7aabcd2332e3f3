//! Finds the head of a process's family, by walking up from each worker to the process that it works for.

use std::env;

use super::process::Process;
use crate::base::text::hex_digest;

/// The process that a family is known by.
#[derive(Clone, Debug)]
pub(crate) struct Head {
    pub(super) process: Process,
    /// Which of the head's families this is: pm2's daemon has one for each app.
    pub(super) app: Option<String>,
    pub(super) is_this_process: bool,
}

impl Head {
    pub(super) fn alone() -> Option<Self> {
        Some(Self { process: Process::current()?, app: None, is_this_process: true })
    }

    /// The pid of the head that started this one to take over from it, as gunicorn does on `USR2`.
    pub(super) fn predecessor(&self) -> Option<u32> {
        const VARIABLE: &str = "GUNICORN_PID";
        // A process's title may have overwritten its own variables. Any program that the app starts inherits this one.
        let pid = self.process.variable(VARIABLE).or_else(|| env::var(VARIABLE).ok())?.parse().ok()?;
        let is_gunicorn = || self.process.arguments().iter().take(3).any(|argument| argument.contains("gunicorn"));
        (self.process.parent == pid || is_gunicorn()).then_some(pid)
    }

    /// Only a process's language can tell that it is a `worker` or stands `alone`. These are the pids of which it has.
    pub(super) fn find(worker: u32, alone: u32) -> Option<Self> {
        let current = Process::current()?;
        let mut top = current;
        while top.pid != alone {
            if let Some((daemon, app)) = pm2_app(&top, &current) {
                return Some(Self { process: daemon, app: Some(app), is_this_process: false });
            }
            match Process::with_pid(top.parent) {
                Some(parent) if top.pid == worker || works_for(&top, &parent) => top = parent,
                _ => break,
            }
        }
        Some(Self { process: top, app: None, is_this_process: top == current })
    }
}

fn works_for(child: &Process, parent: &Process) -> bool {
    if child.is_fork() { is_forked_from(child, parent) } else { is_spawned_worker(child) }
}

/// A daemon is a fork too, but it has left its session and been adopted by a stranger.
fn is_forked_from(child: &Process, parent: &Process) -> bool {
    match child.executable().zip(parent.executable()) {
        Some((own, parents)) => own == parents && (child.session == parent.session || child.session == child.pid),
        // A master that runs as root hides its program from its workers.
        None => child.session == parent.session,
    }
}

/// Runtimes that start a worker as a new program say so in its arguments or environment.
fn is_spawned_worker(process: &Process) -> bool {
    let is_multiprocessing = |argument: &String| {
        ["--multiprocessing-fork", "--billiard-fork"].contains(&argument.as_str())
            || argument.contains("from multiprocessing.forkserver import main")
    };
    process.arguments().iter().any(is_multiprocessing) || process.variable("NODE_UNIQUE_ID").is_some()
}

/// pm2's daemon and a name for the app, if `process` is an instance of one or was started by one, as by `npm start`.
fn pm2_app(process: &Process, current: &Process) -> Option<(Process, String)> {
    let id = env::var("pm_id").ok()?;
    // Each instance in fork mode leads a session. A terminal that an app opens has its own, and is no part of it.
    let instance = if process.session == process.pid || process.variable("pm2_env").is_some() {
        *process
    } else {
        Process::with_pid(process.session).filter(|_| !process.is_fork())?
    };
    let daemon = Process::with_pid(instance.parent)?;
    // In cluster mode the variables are set after the start, and a process's title may have overwritten its own.
    let is_of_app =
        |process: &Process| process.variable("pm_id").as_ref() == Some(&id) || process.variable("pm2_env").is_some();
    if is_of_app(&daemon) || !(instance == *current || is_of_app(&instance)) {
        return None;
    }
    let app = ["namespace", "name", "pm_exec_path"].map(|name| env::var(name).unwrap_or_default()).join("\0");
    Some((daemon, hex_digest(app.as_bytes())))
}
