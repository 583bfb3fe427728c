//! Why the database could not be used, and how that is put to the user.

use std::path::Path;

use rusqlite::{Error as SqliteError, ErrorCode};
use tidegate_store::{Key, StoreError};

pub(super) type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug)]
pub(super) enum Fault {
    Sqlite(SqliteError),
    /// With what is wrong, as a clause.
    Damaged(String),
    NewerFormat {
        found: i32,
        known: i32,
    },
    Foreign,
}

impl From<SqliteError> for Fault {
    fn from(error: SqliteError) -> Self {
        match error {
            SqliteError::InvalidColumnType(..)
            | SqliteError::FromSqlConversionFailure(..)
            | SqliteError::Utf8Error(..) => Self::Damaged("a row cannot be read".into()),
            // Only this store writes, and none of its statements can break a constraint.
            _ if matches!(
                error.sqlite_error_code(),
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::ConstraintViolation)
            ) =>
            {
                Self::Damaged("its pages do not fit together".into())
            }
            _ => Self::Sqlite(error),
        }
    }
}

impl Fault {
    /// The key may itself be what is damaged, so it is escaped.
    pub(super) fn in_row(key: &Key, problem: &str) -> Self {
        let name = format!("{}/{}", key.partition, key.sort);
        Self::Damaged(format!("the row {} {problem}", name.escape_debug()))
    }

    pub(super) fn explain(self, path: &Path) -> StoreError {
        let path = path.display();
        StoreError(match self {
            Self::Damaged(what) => {
                format!("{path} is damaged: {what}; restore a snapshot into a new state folder")
            }
            Self::NewerFormat { found, known } => format!(
                "{path} has format {found}, and this Tidegate reads format {known}; \
                 install a newer Tidegate"
            ),
            Self::Foreign => {
                format!("{path} is another program's database; choose another folder with --state")
            }
            Self::Sqlite(error) => match error.sqlite_error_code() {
                Some(ErrorCode::DiskFull) => format!(
                    "the disk that holds {path} is full; what was recorded is safe, so free some \
                     space and try again"
                ),
                Some(ErrorCode::SystemIoFailure) => format!(
                    "cannot read or write {path}: the disk may be full, or a quota or file size \
                     limit reached; what was recorded is safe"
                ),
                Some(ErrorCode::NotADatabase) => format!(
                    "{path} is not a Tidegate store, or its header is damaged; choose another \
                     folder with --state"
                ),
                Some(ErrorCode::DatabaseBusy) => format!(
                    "another process has kept {path} locked for a minute; end that process, and \
                     try again"
                ),
                Some(ErrorCode::CannotOpen | ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
                    format!(
                        "cannot open {path} for writing; check its permissions and its folder's"
                    )
                }
                _ => format!("{path}: {error}"),
            },
        })
    }
}
