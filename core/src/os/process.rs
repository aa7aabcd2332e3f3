//! What `/proc` says of a process. Where it is not mounted, no process is ever found.

use std::fs;
use std::path::PathBuf;

/// The kernel's `PF_FORKNOEXEC`.
const FORKED_WITHOUT_EXEC: u64 = 0x40;
pub(super) const UNKNOWN_NAMESPACE: u64 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Process {
    pub pid: u32,
    pub parent: u32,
    pub session: u32,
    /// In clock ticks since boot. It tells apart the processes that have had one pid.
    pub started: u64,
    /// Whether it still runs the program that it was forked from, if the system says. gVisor does not.
    is_flagged_as_fork: Option<bool>,
}

impl Process {
    pub(super) fn current() -> Option<Self> {
        Self::with_pid(fs::read_link("/proc/self").ok()?.to_str()?.parse().ok()?)
    }

    pub(super) fn with_pid(pid: u32) -> Option<Self> {
        Self::parse(&fs::read(path_of(pid, "stat")).ok()?)
    }

    /// The second field of `stat` is the command in brackets, which may hold anything.
    fn parse(stat: &[u8]) -> Option<Self> {
        let stat = String::from_utf8_lossy(stat);
        let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        // Any real process has had a page fault.
        let has_flags = field(9)? != 0 || field(10)? != 0;
        let process = Self {
            pid: stat.split_once(' ')?.0.parse().ok()?,
            parent: field(4)? as u32,
            session: field(6)? as u32,
            started: field(22)?,
            is_flagged_as_fork: has_flags.then_some(field(9)? & FORKED_WITHOUT_EXEC != 0),
        };
        Some(process)
    }

    pub(super) fn path(&self, entry: &str) -> PathBuf {
        path_of(self.pid, entry)
    }

    /// Whether it still runs the program that it was forked from.
    ///
    /// Starting a program gives a process a new auxiliary vector, with random addresses in it, and a fork copies that.
    pub(super) fn is_fork(&self) -> bool {
        self.is_flagged_as_fork.unwrap_or_else(|| {
            let both = |entry| fs::read(self.path(entry)).ok().zip(fs::read(path_of(self.parent, entry)).ok());
            both("auxv").or_else(|| both("cmdline")).is_some_and(|(own, parents)| !own.is_empty() && own == parents)
        })
    }

    /// `None` for another user's process.
    pub(super) fn executable(&self) -> Option<PathBuf> {
        fs::read_link(self.path("exe")).ok()
    }

    pub(super) fn name(&self) -> String {
        let thread = String::from_utf8_lossy(&fs::read(self.path("comm")).unwrap_or_default()).trim_end().to_owned();
        // Node 24 calls its first thread so.
        let program = self.executable().filter(|_| thread.ends_with("MainThread"));
        program.and_then(|path| Some(path.file_name()?.to_str()?.to_owned())).unwrap_or(thread)
    }

    pub(super) fn arguments(&self) -> Vec<String> {
        self.strings("cmdline")
    }

    /// A variable of the environment that it was started with.
    pub(super) fn variable(&self, name: &str) -> Option<String> {
        self.strings("environ").iter().find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.to_owned()))
    }

    /// Each open file: the path that opens it again, and its own name.
    pub(super) fn open_files(&self) -> impl Iterator<Item = (PathBuf, PathBuf)> + use<> {
        let entries = fs::read_dir(self.path("fd")).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some((entry.path(), fs::read_link(entry.path()).ok()?)))
    }

    fn strings(&self, entry: &str) -> Vec<String> {
        let bytes = fs::read(self.path(entry)).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split('\0').map(str::to_owned).collect()
    }
}

/// By way of the main thread, because qemu makes up the entries of the process itself.
fn path_of(pid: u32, entry: &str) -> PathBuf {
    format!("/proc/{pid}/task/{pid}/{entry}").into()
}

pub(super) fn all() -> impl Iterator<Item = Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Process::with_pid(entry.file_name().to_str()?.parse().ok()?))
}

/// The number of this process's PID namespace, outside which its pids mean nothing.
pub(super) fn namespace() -> u64 {
    // gVisor may give each process another number.
    if Process::current().is_some_and(|own| own.is_flagged_as_fork.is_none()) {
        return UNKNOWN_NAMESPACE;
    }
    let link = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    link.to_string_lossy().trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap_or(UNKNOWN_NAMESPACE)
}

#[cfg(test)]
mod tests {
    use super::Process;

    #[test]
    fn a_command_may_look_like_fields() {
        let stat = b"42 (a) S 1 (\xff) S 7 42 9 0 -1 4194368 0 0 0 0 0 0 0 0 20 0 1 0 1234 0";
        assert_eq!(
            Process::parse(stat),
            Some(Process { pid: 42, parent: 7, session: 9, started: 1234, is_flagged_as_fork: Some(true) })
        );
    }

    #[test]
    fn a_name_that_says_nothing_gives_way_to_the_programs() {
        let seen_as = |name: &str| {
            let look = || {
                let link = std::fs::read_link("/proc/thread-self").unwrap();
                let thread = Process::with_pid(link.file_name().unwrap().to_str().unwrap().parse().unwrap()).unwrap();
                (thread.name(), thread.executable().unwrap())
            };
            std::thread::Builder::new().name(name.into()).spawn(look).unwrap().join().unwrap()
        };
        assert_eq!(seen_as("gunicorn").0, "gunicorn");
        let (name, program) = seen_as("MainThread");
        assert_eq!(Some(name.as_ref()), program.file_name());
    }

    #[test]
    fn flags_of_zero_mean_nothing_from_a_system_that_counts_no_page_faults() {
        let flagged = |faults| {
            let stat = format!("4 (a) R 3 1 1 0 0 0 {faults} 0 0 0 1 1 0 0 20 0 1 0 27 0");
            Process::parse(stat.as_bytes()).unwrap().is_flagged_as_fork
        };
        assert_eq!([flagged(0), flagged(90)], [None, Some(false)]);
    }
}
