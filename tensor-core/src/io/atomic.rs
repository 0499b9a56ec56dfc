//! Replaces a file all at once, or not at all.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

/// Has `contents` write a new file beside `path`, and renames that to `path`.
///
/// Links are followed and permissions kept. A pipe or a device is written to directly.
pub fn write(
    path: &Path,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // Opening the old file applies its permissions, which a rename would pass over.
    let permissions = match File::options().write(true).open(path) {
        Ok(old) => match old.metadata()? {
            metadata if metadata.is_file() => Some(metadata.permissions()),
            _ => return write_buffered(&old, contents),
        },
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let target = follow_links(path);
    let (mut temporary, file) = Temporary::beside(&target)?;
    if let Some(permissions) = &permissions {
        // Some file systems have no permissions to set.
        let _ = file.set_permissions(permissions.clone());
    }
    write_buffered(&file, contents)?;
    // The old contents are given up only once the new ones are on the disk.
    if permissions.is_some() {
        file.sync_all()?;
    }
    drop(file);
    fs::rename(&temporary.path, target)?;
    temporary.is_renamed = true;
    Ok(())
}

fn write_buffered(
    file: &File,
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut writer = BufWriter::with_capacity(1 << 16, file);
    contents(&mut writer)?;
    writer.flush()
}

/// Unlike `canonicalize`, it also follows a link to a file that does not exist yet.
fn follow_links(path: &Path) -> PathBuf {
    const MOST_LINKS: usize = 64;
    let next = |link: &PathBuf| Some(link.with_file_name(fs::read_link(link).ok()?));
    std::iter::successors(Some(path.to_path_buf()), next)
        .take(MOST_LINKS)
        .last()
        .unwrap_or_default()
}

/// Removes its file when dropped, after an error or a panic.
struct Temporary {
    path: PathBuf,
    is_renamed: bool,
}

impl Temporary {
    fn beside(target: &Path) -> io::Result<(Self, File)> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        loop {
            let number = NEXT.fetch_add(1, Ordering::Relaxed);
            let path =
                target.with_file_name(format!(".tensor-{}-{number}.tmp", std::process::id()));
            match File::create_new(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => {
                    // The file itself may be writable, and then the bare cause would mislead.
                    let cause = format!("cannot create a file in its folder: {error}");
                    return Err(io::Error::new(error.kind(), cause));
                }
                Ok(file) => return Ok((Self { path, is_renamed: false }, file)),
            }
        }
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if !self.is_renamed {
            let _ = fs::remove_file(&self.path);
        }
    }
}
