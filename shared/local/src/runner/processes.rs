//! The machine's processes: from `/proc` on Linux, and from `ps` elsewhere.

use std::{fs, process::Command};

use rustix::process::{Pid, Signal, getpid, kill_process, kill_process_group};

/// Every process of an attempt inherits it, whichever group or session it moves to.
pub const TAG_VARIABLE: &str = "TIDEGATE_PROCESS_TAG";
/// The unit of times in `/proc`, which Linux keeps the same on every kernel.
const TICK_MS: u64 = 10;

#[derive(Clone)]
pub struct Process {
    pub id: u32,
    pub parent: u32,
    pub group: u32,
    pub name: String,
    /// The letter that `ps` shows.
    pub state: char,
    pub cpu_ms: u64,
    /// Counted from the boot; zero where it is not known.
    pub started_ms: u64,
}

/// Those that are running or asleep. One that starts or ends meanwhile may be left out.
pub fn all() -> Vec<Process> {
    let mut processes = if cfg!(target_os = "linux") { from_proc() } else { from_ps() };
    // A process whose first thread has ended shows as a zombie, while its others go on.
    let has_threads = |id| fs::read_dir(format!("/proc/{id}/task")).is_ok_and(|it| it.count() > 1);
    processes.retain(|process| process.state != 'Z' || has_threads(process.id));
    processes
}

/// This process's children that have ended, and that nobody has waited for.
pub fn ended_children() -> Vec<Process> {
    from_proc()
        .into_iter()
        .filter(|it| it.state == 'Z' && it.parent == std::process::id())
        .collect()
}

fn from_proc() -> Vec<Process> {
    let read = |entry: fs::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let bytes = fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&bytes);
        // The name is in brackets, and may hold any character.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
        let fields: Vec<_> = rest.split(' ').collect();
        let ticks = |field: usize| fields.get(field)?.parse::<u64>().ok();
        Some(Process {
            id,
            state: fields.first()?.chars().next()?,
            parent: fields.get(1)?.parse().ok()?,
            group: fields.get(2)?.parse().ok()?,
            name: name.into(),
            cpu_ms: (ticks(11)? + ticks(12)?) * TICK_MS,
            started_ms: ticks(19)? * TICK_MS,
        })
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}

fn from_ps() -> Vec<Process> {
    let read = |line: &str| {
        let mut fields = line.split_whitespace();
        let mut number = || fields.next()?.parse().ok();
        let id = number()?;
        let parent = number()?;
        let group = number()?;
        let state = fields.next()?.chars().next()?;
        let parts = fields.next()?.split(':').map(|part| part.parse::<f64>().unwrap_or(0.0));
        let cpu_ms = (parts.fold(0.0, |seconds, part| seconds * 60.0 + part) * 1000.0) as u64;
        let name = fields.collect::<Vec<_>>().join(" ");
        Some(Process { id, parent, group, name, state, cpu_ms, started_ms: 0 })
    };
    let columns = ["pid=", "ppid=", "pgid=", "state=", "time=", "ucomm="].map(|it| ["-o", it]);
    let listed = Command::new("ps").arg("-A").args(columns.concat()).output();
    let text = listed.map(|listed| listed.stdout).unwrap_or_default();
    String::from_utf8_lossy(&text).lines().filter_map(read).collect()
}

/// The children of this process's first thread, which is the one that adopts orphans. Unlike
/// [`all`] it takes microseconds. `None` where the system does not list them.
pub fn adopted() -> Option<Vec<u32>> {
    let own = getpid().as_raw_nonzero();
    let listed = fs::read_to_string(format!("/proc/{own}/task/{own}/children")).ok()?;
    Some(listed.split_whitespace().filter_map(|id| id.parse().ok()).collect())
}

/// `roots`, and everything in `processes` that descends from them.
pub fn with_descendants(processes: &[Process], mut roots: Vec<Process>) -> Vec<Process> {
    let mut next = 0;
    while let Some(parent) = roots.get(next).map(|process| process.id) {
        for child in processes.iter().filter(|process| process.parent == parent) {
            if !roots.iter().any(|known| known.id == child.id) {
                roots.push(child.clone());
            }
        }
        next += 1;
    }
    roots
}

impl Process {
    pub fn tag(&self) -> Option<String> {
        let environment = fs::read(format!("/proc/{}/environ", self.id)).ok()?;
        let mut variables = environment.split(|byte| *byte == 0);
        let value = variables
            .find_map(|it| it.strip_prefix(TAG_VARIABLE.as_bytes())?.strip_prefix(b"="))?;
        Some(String::from_utf8_lossy(value).into())
    }

    /// Whether its standard output or error is the pipe with this inode.
    pub fn prints_to(&self, pipe: u64) -> bool {
        let target = |fd| fs::read_link(format!("/proc/{}/fd/{fd}", self.id)).ok();
        [1, 2].into_iter().filter_map(target).any(|it| it.as_os_str() == &*format!("pipe:[{pipe}]"))
    }

    /// How much it has read and written, in files, pipes and sockets alike.
    pub fn io_bytes(&self) -> u64 {
        let counters = fs::read_to_string(format!("/proc/{}/io", self.id)).unwrap_or_default();
        let bytes = |line: &str| {
            line.strip_prefix("rchar: ").or(line.strip_prefix("wchar: "))?.parse::<u64>().ok()
        };
        counters.lines().filter_map(bytes).sum()
    }

    pub fn signal(&self, signal: Signal) {
        // It fails if the process has ended, or is another user's. Callers look again either way.
        let _ = pid(self.id).map(|id| kill_process(id, signal));
    }
}

pub fn signal_group(group: u32, signal: Signal) {
    let _ = pid(group).map(|group| kill_process_group(group, signal));
}

pub fn pid(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    #[test]
    fn ps_and_proc_describe_a_process_alike() {
        let own = |processes: Vec<super::Process>| {
            let own = processes.into_iter().find(|it| it.id == std::process::id()).unwrap();
            (own.parent, own.group, own.name)
        };
        assert_eq!(own(super::from_ps()), own(super::from_proc()));
    }
}
