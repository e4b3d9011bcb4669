//! What the machine is, and what this process has used of it. Linux only.

use std::{fs, os::unix::fs::MetadataExt, path::Path, process::Command};

use anyhow::{Context, Result, ensure};

pub const MIB: usize = 1 << 20;

/// One line on the processor, the memory, the kernel and the file system under `dir`.
pub fn describe(dir: &Path) -> Result<String> {
    let df = Command::new("df").arg("--output=fstype").arg(dir).output()?;
    let file_system =
        String::from_utf8_lossy(&df.stdout).lines().last().unwrap_or("unknown").trim().to_owned();
    ensure!(
        file_system != "tmpfs",
        "{} is on tmpfs, where syncs are free; give another --dir",
        dir.display()
    );
    let kernel = fs::read_to_string("/proc/sys/kernel/osrelease")?;
    Ok(format!(
        "{} cores of {}, {:.0} GiB of memory, Linux {}, {file_system}",
        std::thread::available_parallelism()?,
        field("/proc/cpuinfo", "model name").unwrap_or_else(|_| std::env::consts::ARCH.to_owned()),
        mebibytes("/proc/meminfo", "MemTotal")? / 1024.0,
        kernel.trim().split('-').next().unwrap_or_default(),
    ))
}

pub fn peak_rss_mib() -> Result<f64> {
    mebibytes("/proc/self/status", "VmHWM")
}

/// Bytes that this process has sent towards the disk. The kernel counts a page when it becomes dirty.
pub fn written_bytes() -> Result<u64> {
    Ok(field("/proc/self/io", "write_bytes")?.parse()?)
}

/// Bytes allocated under `path`. Files that vanish meanwhile count as nothing.
pub fn disk_bytes(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| disk_bytes(&entry.path())).sum(),
        Err(_) => fs::metadata(path).map_or(0, |file| file.blocks() * 512),
    }
}

fn mebibytes(file: &str, name: &str) -> Result<f64> {
    Ok(field(file, name)?.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

fn field(file: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(file)?;
    let line =
        text.lines().find(|line| line.starts_with(name)).and_then(|line| line.split_once(':'));
    Ok(line.with_context(|| format!("{file} has no {name}"))?.1.trim().to_owned())
}
