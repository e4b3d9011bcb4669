//! Finds or makes a store's directory, and locks it.

use super::directory::{Contents, Directory, StoreLock, UNFINISHED};
use super::unfinished;
use super::volume_files::create_volume;
use crate::model::{Error, ErrorKind, Layout, Result};

/// What the caller asks of the store that it opens.
#[derive(Clone, Copy, Debug, Default)]
pub struct OpenMode {
    pub layout: Option<Layout>,
    pub create: bool,
    pub read_only: bool,
    /// Whether a shipper or a follower opens it, and will say what its link is to be.
    pub is_replica: bool,
    /// Whether it is to be a new store that nobody else can open until it has been filled.
    pub is_unfinished: bool,
}

/// A store's directory, once it is locked.
pub struct Claim {
    pub directory: Directory,
    pub lock: StoreLock,
    pub layout: Layout,
    /// Why it takes no writes, if it is open for reading only.
    pub read_only: Option<Error>,
}

/// Locks the store in `directory`, and makes it first if `mode` allows.
pub fn claim(mut directory: Directory, mode: OpenMode) -> Result<Claim> {
    if mode.is_unfinished {
        let (lock, layout) =
            (unfinished::claim(&directory)?, mode.layout.unwrap_or(Layout::SingleFile));
        unfinished::remove_volumes(&directory)?;
        directory.begin_under(UNFINISHED, layout)?;
        create_volume(&directory, &directory.root_volume(), "")?;
        return Ok(Claim { directory, lock, layout, read_only: None });
    }
    // A first look, so that no lock file is left where there will be no store.
    let exists = directory.contents()? == Contents::Store;
    if exists {
        directory = directory.keeping_owner();
    } else if !mode.create || mode.read_only {
        return Err(directory.not_found());
    }
    let refusal = |why: String| {
        let path = directory.path.display();
        Some(Error::new(
            ErrorKind::ReadOnly,
            format!("the store at {path} is open for reading only{why}"),
        ))
    };
    let (lock, read_only) = match (!mode.read_only).then(|| directory.lock()) {
        None => (directory.share()?, refusal("; open it without read_only to write".to_owned())),
        Some(Err(cause)) if exists && cause.is_unwritable() => {
            (directory.share()?, refusal(format!(", as it cannot be written ({cause})")))
        }
        Some(locked) => (locked?, None),
    };
    if read_only.is_some() {
        directory = directory.read_only();
    }
    if directory.contents()? == Contents::Vacant {
        if !mode.create || read_only.is_some() {
            return Err(directory.not_found());
        }
        let create_root = || create_volume(&directory, &directory.root_volume(), "");
        directory.create(mode.layout.unwrap_or(Layout::SingleFile), create_root)?;
    }
    let layout = directory.read_layout()?;
    mode.layout.map_or(Ok(()), |asked| check_layout(&directory, layout, asked))?;
    // Its maker may have died between the last rename and the sync of it.
    directory.sync(&directory.path)?;
    Ok(Claim { directory, lock, layout, read_only })
}

/// Refuses a store that has another layout than was asked for.
pub fn check_layout(directory: &Directory, layout: Layout, asked: Layout) -> Result<()> {
    if layout == asked {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "the store at {} has the layout {layout:?}, not {asked:?}; leave the layout unset, or \
         convert the store with backup_as",
        directory.path.display()
    )))
}
