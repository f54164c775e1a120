//! Size-limited reads and atomic writes.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Read, Write},
    path::Path,
};

/// The maximum size of an input file or download.
pub const MAX_FILE_BYTES: usize = 10 << 20;

const WRITE_BUFFER_BYTES: usize = 64 << 10;

/// Reads a file of at most [`MAX_FILE_BYTES`].
pub fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    read_limited(File::open(path)?, MAX_FILE_BYTES)
}

/// Reads to the end of `reader`, or fails with `FileTooLarge` after `max_bytes`.
pub fn read_limited(reader: impl Read, max_bytes: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(max_bytes as u64 + 1).read_to_end(&mut bytes)? > max_bytes {
        let message = format!("size exceeds the limit of {} MiB", max_bytes.div_ceil(1 << 20));
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, message));
    }
    Ok(bytes)
}

/// Whether a write waits for the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// After a power failure, the file has its previous or its new content.
    Synced,
    /// After a power failure that precedes the kernel's writeback, the file may be incomplete.
    Deferred,
}

/// Atomically replaces `path` with a file of mode 0600, creating its directory if necessary.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> io::Result<()> {
    stream_atomically(path, Durability::Synced, |file| file.write_all(bytes))
}

/// Like [`write_atomically`], with the content that `write_content` writes to a buffered file.
pub fn stream_atomically(
    path: &Path,
    durability: Durability,
    write_content: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> io::Result<()> {
    let directory = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(directory)?;
    let file = tempfile::NamedTempFile::new_in(directory)?;
    let mut writer = BufWriter::with_capacity(WRITE_BUFFER_BYTES, file.as_file());
    write_content(&mut writer)?;
    writer.into_inner()?;
    if durability == Durability::Synced {
        file.as_file().sync_data()?;
    }
    file.persist(path)?;
    Ok(())
}
