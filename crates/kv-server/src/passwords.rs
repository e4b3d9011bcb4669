//! The auth file. No message and no `Debug` output ever shows a password.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use arc_swap::ArcSwap;
use subtle::ConstantTimeEq;

use crate::limits::PASSWORD_BYTES;

const FILE_BYTES: u64 = 16 << 20;

/// A password and its length in a block of one size, so that comparing takes one time.
type Padded = [u8; PASSWORD_BYTES + 2];

#[derive(Debug)]
pub struct AuthFile {
    path: PathBuf,
    current: ArcSwap<Passwords>,
    readings: AtomicU64,
}

impl AuthFile {
    pub fn read(path: &Path) -> io::Result<AuthFile> {
        let current = ArcSwap::from_pointee(Passwords::read(path)?);
        Ok(AuthFile { path: path.to_owned(), current, readings: AtomicU64::new(0) })
    }

    /// If the file is bad, it keeps what it has.
    pub fn read_again(&self) -> io::Result<()> {
        self.current.store(Passwords::read(&self.path)?.into());
        self.readings.fetch_add(1, SeqCst);
        Ok(())
    }

    /// How often it has been read again.
    pub fn readings(&self) -> u64 {
        self.readings.load(SeqCst)
    }

    pub fn has(&self, tenant: &str) -> bool {
        self.current.load().0.contains_key(tenant.as_bytes())
    }

    pub fn accept(&self, tenant: &[u8], password: &[u8]) -> bool {
        self.current.load().accept(tenant, password)
    }
}

#[derive(derive_more::Debug)]
#[debug("Passwords({} tenants)", _0.len())]
struct Passwords(HashMap<Vec<u8>, Padded>);

impl Passwords {
    fn read(path: &Path) -> io::Result<Passwords> {
        let named = |kind, cause: &dyn fmt::Display| {
            io::Error::new(kind, format!("auth file {}: {cause}", path.display()))
        };
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(FILE_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|error| named(error.kind(), &error))?;
        Passwords::parse(&bytes).map_err(|cause| named(ErrorKind::InvalidData, &cause))
    }

    fn parse(bytes: &[u8]) -> Result<Passwords, String> {
        if bytes.len() as u64 > FILE_BYTES {
            return Err("it is larger than 16 MiB".into());
        }
        // A byte-order mark overrides UTF-8.
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        if malformed || text.contains('\0') {
            return Err("its encoding is not UTF-8; save it as UTF-8".into());
        }
        let table: toml::Table = text.parse().map_err(|error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
            format!("line {line}: {}; write one tenant = \"password\" a line", error.message())
        })?;
        if table.is_empty() {
            return Err("it names no tenant; write one tenant = \"password\" a line".into());
        }
        let entry = |(name, value): (String, toml::Value)| {
            if !(1..=255).contains(&name.len()) {
                return Err(format!("the tenant name {name:?} is not 1 to 255 bytes long"));
            }
            let password = value.as_str().ok_or_else(|| {
                format!("{name:?} has no quoted password; quote the password, and any name that has a dot")
            })?;
            let padded = pad(password.as_bytes()).ok_or_else(|| {
                format!("the password of {name:?} is not 1 to {PASSWORD_BYTES} bytes long")
            })?;
            Ok((name.into_bytes(), padded))
        };
        table.into_iter().map(entry).collect::<Result<_, _>>().map(Passwords)
    }

    /// Takes as long for an unknown tenant as for a wrong password.
    fn accept(&self, tenant: &[u8], password: &[u8]) -> bool {
        // No password has length 0, so this block equals none.
        let expected = self.0.get(tenant).unwrap_or(&[0; _]);
        pad(password).is_some_and(|given| given[..].ct_eq(&expected[..]).into())
    }
}

fn pad(password: &[u8]) -> Option<Padded> {
    (1..=PASSWORD_BYTES).contains(&password.len()).then(|| {
        let mut block = [0; _];
        block[..password.len()].copy_from_slice(password);
        block[PASSWORD_BYTES..].copy_from_slice(&(password.len() as u16).to_le_bytes());
        block
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_exact_password_is_accepted_however_the_file_was_saved() {
        let text = "# tenants\r\nacme = \"sésame\"\r\n";
        let utf16: Vec<u8> =
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), format!("\u{feff}{text}").as_bytes(), &utf16] {
            let passwords = Passwords::parse(bytes).unwrap();
            assert!(passwords.accept(b"acme", "sésame".as_bytes()));
            for (tenant, password) in
                [("acme", "sésame\0"), ("acme", "s"), ("acme", ""), ("b", ""), ("b", "sésame")]
            {
                assert!(!passwords.accept(tenant.as_bytes(), password.as_bytes()));
            }
        }
    }

    #[test]
    fn a_bad_file_is_explained_without_its_passwords() {
        let files: [(&[u8], &str); 7] = [
            (b"", "names no tenant"),
            (b"a = \"x\"\nb = hunter2", "line 2"),
            (b"a = \"hunter2\"\na = \"hunter2\"", "line 2"),
            (b"a = 12342", "no quoted password"),
            (b"a.b = \"hunter2\"", "a dot"),
            (b"a = \"\"", "1 to 512 bytes"),
            (b"a = \"hunter2\xe9\"", "UTF-8"),
        ];
        for (bytes, cause) in files {
            let message = Passwords::parse(bytes).unwrap_err();
            assert!(
                message.contains(cause) && !message.contains("hunter") && !message.contains("1234"),
                "{message}"
            );
        }
    }
}
