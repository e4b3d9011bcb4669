//! A MinIO of its own for a test or a benchmark, on loopback, with the bucket `copies`.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub const KEY: &str = "testkey";
pub const SECRET: &str = "testsecret123";

/// It is killed when this is dropped.
pub struct Minio {
    process: Child,
    port: u16,
    _dir: tempfile::TempDir,
}

impl Minio {
    /// `None` if `minio` is not installed, unless `REQUIRE_MINIO` is set.
    pub fn start() -> Option<Minio> {
        let dir = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(dir.path().join("data/copies")).unwrap();
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = Command::new("minio");
        command.current_dir(&dir).args(["server", "data", "--quiet", "--certs-dir", "certs"]);
        command.args(["--address", &format!("127.0.0.1:{port}")]).stdout(Stdio::null());
        command.envs([("MINIO_ROOT_USER", KEY), ("MINIO_ROOT_PASSWORD", SECRET)]);
        let Ok(process) = command.envs([("MINIO_BROWSER", "off"), ("MINIO_UPDATE", "off")]).spawn()
        else {
            assert!(std::env::var_os("REQUIRE_MINIO").is_none(), "minio is not installed");
            eprintln!("skipped, as minio is not installed");
            return None;
        };
        let (minio, began) = (Minio { process, port, _dir: dir }, Instant::now());
        while !minio.is_ready().unwrap_or(false) {
            assert!(began.elapsed() < Duration::from_secs(120), "minio did not start");
            std::thread::sleep(Duration::from_millis(50));
        }
        Some(minio)
    }

    fn is_ready(&self) -> std::io::Result<bool> {
        let (mut stream, mut answer) =
            (TcpStream::connect(("127.0.0.1", self.port))?, String::new());
        stream.write_all(b"GET /minio/health/cluster HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")?;
        stream.read_to_string(&mut answer).map(|_| answer.contains(" 200 "))
    }

    /// All that a client needs, so that it looks nowhere else.
    pub fn variables(&self) -> [(&'static str, String); 5] {
        [
            ("AWS_ENDPOINT_URL_S3", format!("http://127.0.0.1:{}", self.port)),
            ("AWS_ALLOW_HTTP", "true".into()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_ACCESS_KEY_ID", KEY.into()),
            ("AWS_SECRET_ACCESS_KEY", SECRET.into()),
        ]
    }

    pub fn remote(&self, url: &str) -> kv_ship::Remote {
        let remote = kv_ship::Remote::new(url).unwrap();
        self.variables()
            .into_iter()
            .fold(remote, |remote, (name, value)| remote.setting(name, value))
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
