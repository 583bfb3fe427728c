//! The file that `snapshot` writes: a magic line, the format version, the SHA-256 of the body, and
//! the body.

use serde::Serialize;
use sha2::{Digest, Sha256};
use tidegate_store::{Error, FORMAT_VERSION};

use crate::snapshot::{Snapshot, SnapshotError};

const MAGIC_OF_ONE: &[u8] = b"tidegate snapshot\n";
const MAGIC_OF_ALL: &[u8] = b"tidegate snapshot of all namespaces\n";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SnapshotFile {
    /// It can be restored into a namespace of any name.
    One(Snapshot),
    /// Every namespace of a stack or folder. Each is restored under its own name.
    All(Vec<Snapshot>),
}

impl SnapshotFile {
    pub fn snapshots(&self) -> &[Snapshot] {
        match self {
            Self::One(snapshot) => std::slice::from_ref(snapshot),
            Self::All(snapshots) => snapshots,
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::One(snapshot) => frame(MAGIC_OF_ONE, snapshot),
            Self::All(snapshots) => frame(MAGIC_OF_ALL, snapshots),
        }
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, SnapshotError> {
        let file = match (bytes.strip_prefix(MAGIC_OF_ONE), bytes.strip_prefix(MAGIC_OF_ALL)) {
            (Some(rest), _) => postcard::from_bytes(checked_body(rest)?).map(Self::One),
            (_, Some(rest)) => postcard::from_bytes(checked_body(rest)?).map(Self::All),
            _ => return Err(SnapshotError::NotASnapshot),
        };
        file.ok().filter(|file| !file.snapshots().is_empty()).ok_or(SnapshotError::Damaged)
    }
}

fn frame(magic: &[u8], content: &impl Serialize) -> Vec<u8> {
    let body = postcard::to_stdvec(content).expect("a snapshot has known lengths");
    [magic, &FORMAT_VERSION.to_le_bytes(), &Sha256::digest(&body), &body].concat()
}

/// From what follows the magic line.
fn checked_body(bytes: &[u8]) -> Result<&[u8], SnapshotError> {
    let (format, rest) = bytes.split_first_chunk().ok_or(SnapshotError::Damaged)?;
    let format = u16::from_le_bytes(*format);
    if format > FORMAT_VERSION {
        return Err(Error::NewerFormat(format).into());
    }
    let (checksum, body) = rest.split_first_chunk::<32>().ok_or(SnapshotError::Damaged)?;
    if format == 0 || Sha256::digest(body)[..] != checksum[..] {
        return Err(SnapshotError::Damaged);
    }
    Ok(body)
}
