//! Runs one of this binary's ignored tests as a child process, to be killed.

use crate::support::Site;
use data_bridge_kv::{Durability, Layout, Options, Store};
use std::io::{BufRead, BufReader, Lines};
use std::process::{ChildStdout, Command, Stdio};

const SAYS: &str = "child says ";

/// In the child: the options of its parent's site, and the store's directory.
pub fn open(adjust: impl FnOnce(Options) -> Options) -> Store {
    let layout = match setting("LAYOUT").as_str() {
        "SingleFile" => Layout::SingleFile,
        _ => Layout::FilePerTenant,
    };
    let options = Options::new().layout(layout).durability(Durability::Buffered);
    adjust(options).open(setting("DIR")).unwrap()
}

pub fn argument() -> String {
    setting("ARGUMENT")
}

fn setting(name: &str) -> String {
    std::env::var(format!("CHILD_{name}")).expect("this runs only as another test's child")
}

pub fn say(line: impl std::fmt::Display) {
    println!("\n{SAYS}{line}.");
}

pub fn await_kill() -> ! {
    say("done");
    // The pipe closes if the parent dies first.
    let _ = std::io::stdin().read_line(&mut String::new());
    std::process::abort()
}

pub struct Child {
    process: std::process::Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Child {
    pub fn start(test: &str, site: &Site, argument: &str) -> Child {
        let mut process = Command::new(std::env::current_exe().unwrap())
            .args([test, "--exact", "--ignored", "--nocapture"])
            .env("CHILD_DIR", site.path())
            .env("CHILD_LAYOUT", format!("{:?}", site.layout))
            .env("CHILD_ARGUMENT", argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(process.stdout.take().unwrap()).lines();
        Child { process, lines }
    }

    /// The next thing that it said in full.
    pub fn hear(&mut self) -> Option<String> {
        let said = |line: String| Some(line.strip_prefix(SAYS)?.strip_suffix('.')?.to_owned());
        self.lines.find_map(|line| said(line.unwrap()))
    }

    /// Sends SIGKILL, and gives what it said before that and has not been heard.
    pub fn kill(mut self) -> Vec<String> {
        assert_eq!(self.process.try_wait().unwrap(), None, "the child ended by itself");
        self.process.kill().unwrap();
        self.process.wait().unwrap();
        std::iter::from_fn(|| self.hear()).collect()
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Kills the child once it has done its work.
pub fn run_and_kill(test: &str, site: &Site, argument: &str) {
    let mut child = Child::start(test, site, argument);
    assert_eq!(child.hear().as_deref(), Some("done"));
    child.kill();
}
