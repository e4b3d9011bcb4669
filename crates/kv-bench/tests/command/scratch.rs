use std::process::Stdio;

use crate::Desk;

fn entries(desk: &Desk) -> Vec<String> {
    std::fs::read_dir(desk.path(""))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect()
}

#[test]
fn a_run_leaves_its_directory_as_it_found_it() {
    let desk = Desk::with("w", "records = 10\n");
    desk.text("run w --duration 20ms --dir .");
    assert_eq!(
        (entries(&desk), desk.read("w")),
        (vec!["w".to_owned()], "records = 10\n".to_owned())
    );
}

#[cfg(unix)]
#[test]
fn ctrl_c_removes_the_scratch_store() {
    let desk = Desk::with("w", "records = 10\nthink_time = \"1h\"\n");
    let child = desk.command("run w --duration 1h --dir .").stderr(Stdio::piped()).spawn().unwrap();
    while entries(&desk).len() == 1 {
        std::thread::sleep(std::time::Duration::from_millis(100));
    }
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&child),
        rustix::process::Signal::INT,
    )
    .unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("interrupted"));
    assert_eq!((output.status.code(), entries(&desk)), (Some(2), vec!["w".to_owned()]));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output =
        Desk::new().command("inspect crud").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}
