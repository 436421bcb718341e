//! Reads text files, whatever their byte order mark and line endings, and writes files whole.

use std::fmt::{self, Display};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const MAX_BYTES: u64 = 4 << 20;

/// What is wrong with a file, and where.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub struct FileError {
    pub path: PathBuf,
    pub line: Option<usize>,
    pub cause: String,
}

impl FileError {
    pub fn new(path: &Path, line: impl Into<Option<usize>>, cause: impl Display) -> Self {
        Self { path: path.to_owned(), line: line.into(), cause: cause.to_string() }
    }
}

impl Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}, line {line}: {}", self.path.display(), self.cause),
            None => write!(f, "{}: {}", self.path.display(), self.cause),
        }
    }
}

/// Reads UTF-8 or marked UTF-16, drops the byte order mark and makes every line end in `\n`.
pub fn read(path: &Path) -> Result<String, FileError> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes)).map_err(|error| {
        match error.kind() {
            io::ErrorKind::NotFound => FileError::new(path, None, "there is no such file"),
            _ => FileError::new(path, None, format!("it cannot be read: {error}")),
        }
    })?;
    if bytes.len() as u64 > MAX_BYTES {
        return Err(FileError::new(path, None, "it is larger than 4 MiB"));
    }
    decode(&bytes)
        .map_err(|line| FileError::new(path, line, "this is not UTF-8 text; save the file as UTF-8"))
}

/// Replaces a file, and makes its folder if need be. A crash leaves the old content or the new.
pub fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    std::fs::create_dir_all(folder)?;
    let mut temporary = tempfile::NamedTempFile::new_in(folder)?;
    io::Write::write_all(&mut temporary, content)?;
    temporary.as_file().sync_all()?;
    temporary.persist(path)?;
    File::open(folder)?.sync_all()
}

/// On failure, the line of the first byte that is not text.
fn decode(bytes: &[u8]) -> Result<String, usize> {
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(bytes);
    // UTF-16 with no mark is valid UTF-8 that is full of NULs.
    if let Some(offset) = text.find(|c| c == '\0' || (has_errors && c == char::REPLACEMENT_CHARACTER)) {
        return Err(1 + text[..offset].matches('\n').count());
    }
    // A mark also turns up at the start of a line when two files were joined.
    Ok(text
        .trim_start_matches('\u{feff}')
        .replace("\r\n", "\n")
        .replace('\r', "\n")
        .replace("\n\u{feff}", "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_reads_alike() {
        let utf16 = |unit: fn(u16) -> [u8; 2]| "\u{feff}a\r\nZoë\r\n".encode_utf16().flat_map(unit).collect();
        let saved: [Vec<u8>; 4] = [
            "\u{feff}a\r\nZoë\r\n".into(),
            "a\rZoë\r".into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for bytes in saved {
            assert_eq!(decode(&bytes).as_deref(), Ok("a\nZoë\n"));
        }
    }

    #[test]
    fn another_encoding_is_refused_by_line() {
        assert_eq!(decode(b"a\nZo\xEB\n"), Err(2));
        assert_eq!(decode(b"a\0=\0"), Err(1));
    }
}
