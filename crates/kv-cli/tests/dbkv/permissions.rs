//! Stores that cannot be written, and stores of another user.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Ran, Shell, in_both_layouts};

const NOBODY: u32 = 65534;

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Runs `line` as an ordinary user, who gets a copy of the program that they can reach.
fn as_user(shell: &Shell, line: &str) -> Ran {
    if !is_root() {
        return shell.run(line);
    }
    let program = shell.0.path().join("dbkv");
    if !program.exists() {
        fs::set_permissions(&shell.0, Permissions::from_mode(0o777)).unwrap();
        // A copy that this process wrote could still be open in another test's child.
        let copied = Command::new("cp").arg(env!("CARGO_BIN_EXE_dbkv")).arg(&program).status();
        assert!(copied.unwrap().success());
    }
    let mut command = Command::new(program);
    command.args(line.split_whitespace()).current_dir(&shell.0).uid(NOBODY).gid(NOBODY);
    let output = command.output().unwrap();
    let err = String::from_utf8(output.stderr).unwrap();
    Ran { status: output.status.code(), out: output.stdout, err }
}

/// `path` and all that is under it.
fn tree(path: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(path).into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut paths =
        Vec::from_iter(children.flat_map(|child| tree(&child)).chain([path.to_owned()]));
    paths.sort();
    paths
}

fn chmod(root: &Path, of_files: u32, of_dirs: u32) {
    for path in tree(root) {
        let mode = if path.is_dir() { of_dirs } else { of_files };
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    }
}

#[test]
fn every_command_that_only_reads_works_on_a_store_that_cannot_be_written() {
    in_both_layouts(|shell, layout| {
        shell.ok(&format!("set db f k v {layout}"));
        shell.ok(r#"put db c ada {"born":1815}"#);
        let db = shell.0.path().join("db");
        chmod(&db, 0o444, 0o555);
        assert_eq!(as_user(shell, "get db f k").ok(), "v\n");
        for line in ["scan db f", "find db c {}", "export db c", "stats db", "verify db"] {
            assert_ne!(as_user(shell, line).ok(), "");
        }
        as_user(shell, "backup db copy").ok();
        as_user(shell, "set copy f k w").ok();
        for line in ["set db f k w", "delete db f k", "compact db"] {
            as_user(shell, line).fails(2, &["reading only", "Permission denied"]);
        }
        chmod(&db, 0o644, 0o755);
    });
}

#[test]
fn commands_that_only_read_touch_no_file() {
    in_both_layouts(|shell, layout| {
        shell.ok(&format!("set db f k v {layout}"));
        shell.ok(r#"put db c ada {"born":1815}"#);
        let stamps = || {
            let stamp = |path: PathBuf| (path.metadata().unwrap().modified().unwrap(), path);
            Vec::from_iter(tree(&shell.0.path().join("db")).into_iter().map(stamp))
        };
        let before = stamps();
        for line in ["get db f k", "scan db f", "find db c {}", "export db c", "stats db"] {
            shell.ok(line);
        }
        shell.ok("verify db");
        shell.ok("backup db copy");
        assert_eq!(stamps(), before);
    });
}

#[test]
fn new_files_take_the_owner_and_mode_of_the_store() {
    in_both_layouts(|shell, layout| {
        as_user(shell, &format!("set db f k v {layout}")).ok();
        let db = shell.0.path().join("db");
        chmod(&db, 0o660, 0o770);
        let owner = |path: &Path| path.metadata().map(|it| (it.uid(), it.gid())).unwrap();
        let user = owner(&db);
        fs::remove_file(db.join("LOCK")).unwrap();
        shell.ok("set db f k w");
        shell.ok("set db f k w --tenant other");
        shell.ok("compact db");
        fs::remove_file(db.join("root/MANIFEST")).unwrap();
        shell.ok("repair db");
        for path in tree(&db) {
            let (mode, wanted) =
                (path.metadata().unwrap().mode(), if path.is_dir() { 0o770 } else { 0o660 });
            assert_eq!((owner(&path), mode & 0o777), (user, wanted), "{}", path.display());
        }
        as_user(shell, "set db f k x --tenant other").ok();
    });
}
