//! Airflow's metadata database, on SQLite or PostgreSQL. It is only ever opened for reading.

use std::{path::Path, time::Duration};

use rusqlite::{OpenFlags, types::ValueRef};
use tidegate_model::Millis;

use super::{
    dag::{Dag, Datum, Deployment, History},
    serialized,
};
use crate::{
    json::Json,
    limits::MAX_JSON_BYTES,
    place::{Place, Result, causes},
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn read(location: &Path) -> Result<Deployment> {
    let mut database = Database::open(location)?;
    let mut notes = Vec::new();
    let mut dags = Vec::new();
    for row in database.serialized_dags()? {
        match Database::dag(&row) {
            Ok(dag) => dags.push(dag),
            Err(error) => notes.push(error.left_out("DAG")),
        }
    }
    Ok(Deployment { dags, history: database.history()?, notes })
}

pub fn read_history(location: &Path) -> Result<History> {
    Database::open(location)?.history()
}

enum Connection {
    Sqlite(rusqlite::Connection),
    Postgres(Box<postgres::Client>),
}

struct Database {
    connection: Connection,
    place: Place,
}

/// A row's columns as bytes; null is empty.
type Row = Vec<Vec<u8>>;

impl Database {
    fn open(location: &Path) -> Result<Self> {
        let place = super::address(location);
        let text = location.to_string_lossy();
        // SQLAlchemy's URLs also name a driver, as in `postgresql+psycopg2://`.
        let (scheme, rest) = text.split_once("://").unwrap_or(("", &text));
        let connection = match scheme.split('+').next() {
            Some("") => sqlite(location),
            Some("sqlite") => sqlite(Path::new(rest.strip_prefix('/').unwrap_or(rest))),
            Some("postgres" | "postgresql") => {
                postgres(&format!("postgresql://{rest}")).map_err(|error| causes(&error))
            }
            _ => Err("only SQLite and PostgreSQL are supported".into()),
        };
        let connection =
            connection.map_err(|cause| place.error(format!("cannot be opened: {cause}")))?;
        Ok(Self { connection, place })
    }

    /// The newest version of each DAG whose file still exists.
    fn serialized_dags(&mut self) -> Result<Vec<Row>> {
        let query = |is_live: &str| {
            format!(
                "SELECT s.dag_id, CAST(s.data AS TEXT), s.data_compressed,
                        CASE WHEN d.is_paused THEN 'paused' END
                 FROM serialized_dag s JOIN dag d ON d.dag_id = s.dag_id
                 WHERE {is_live} ORDER BY s.dag_id"
            )
        };
        let newest =
            "s.created_at = (SELECT MAX(created_at) FROM serialized_dag WHERE dag_id = s.dag_id)";
        // The columns of Airflow 3, then those of Airflow 2.
        self.rows(&query(&format!("NOT d.is_stale AND {newest}")))
            .or_else(|_| self.rows(&query("d.is_active")))
    }

    fn dag(row: &Row) -> Result<Dag> {
        let place = Place::whole(format!("serialized_dag/{}", text(row, 0)));
        let json = if row[1].is_empty() || row[1] == b"null" {
            let inflated =
                miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(&row[2], MAX_JSON_BYTES);
            Json::parse(&inflated.map_err(|error| place.error(error))?, &place)?
        } else {
            Json::parse(&row[1], &place)?
        };
        let mut dag = serialized::read_dag(&json, &place)?;
        dag.settings.set("is_paused", Datum::Bool(!row[3].is_empty()), place);
        Ok(dag)
    }

    /// Runtimes count back from each task's last success, so that an old copy still has some.
    fn history(&mut self) -> Result<History> {
        let is_recent = match self.connection {
            Connection::Sqlite(_) => "julianday(end_date) >= julianday(latest) - 30",
            Connection::Postgres(_) => "end_date >= latest - INTERVAL '30 days'",
        };
        let durations = self.rows(&format!(
            "SELECT dag_id, task_id, CAST(AVG(duration) AS TEXT)
             FROM (SELECT dag_id, task_id, duration, end_date,
                          MAX(end_date) OVER (PARTITION BY dag_id, task_id) AS latest
                   FROM task_instance WHERE state = 'success' AND duration >= 0) AS successes
             WHERE latest IS NULL OR {is_recent} GROUP BY dag_id, task_id"
        ))?;
        let duration = |row: &Row| {
            Some((
                (text(row, 0), text(row, 1)),
                Millis::from_seconds_f64(text(row, 2).parse().ok()?),
            ))
        };
        // An extract may hold only the runs. Each pool that lacks a size is noted later.
        let pools =
            self.rows("SELECT pool, CAST(slots AS TEXT) FROM slot_pool").unwrap_or_default();
        Ok(History {
            durations: durations.iter().filter_map(duration).collect(),
            pool_slots: pools
                .iter()
                .filter_map(|row| Some((text(row, 0), text(row, 1).parse().ok()?)))
                .collect(),
        })
    }

    fn rows(&mut self, query: &str) -> Result<Vec<Row>> {
        let rows = match &mut self.connection {
            Connection::Sqlite(connection) => {
                sqlite_rows(connection, query).map_err(|error| match error {
                    rusqlite::Error::SqlInputError { msg, .. } => msg,
                    error => error.to_string(),
                })
            }
            Connection::Postgres(client) => {
                postgres_rows(client, query).map_err(|error| causes(&error))
            }
        };
        rows.map_err(|cause| {
            self.place.error(format!("cannot be read as Airflow's metadata database: {cause}"))
        })
    }
}

fn text(row: &Row, column: usize) -> String {
    String::from_utf8_lossy(&row[column]).into()
}

fn sqlite(path: &Path) -> Result<Connection, String> {
    let connection = rusqlite::Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY);
    connection.map(Connection::Sqlite).map_err(|error| error.to_string())
}

fn postgres(url: &str) -> Result<Connection, postgres::Error> {
    let mut config: postgres::Config = url.parse()?;
    if let (None, Ok(password)) = (config.get_password(), std::env::var("PGPASSWORD")) {
        config.password(password);
    }
    let mut client = config.connect_timeout(CONNECT_TIMEOUT).connect(postgres::NoTls)?;
    client.batch_execute("SET default_transaction_read_only = on")?;
    Ok(Connection::Postgres(client.into()))
}

fn sqlite_rows(connection: &rusqlite::Connection, query: &str) -> rusqlite::Result<Vec<Row>> {
    let mut statement = connection.prepare(query)?;
    let columns = statement.column_count();
    let bytes = |value: ValueRef| value.as_bytes().unwrap_or_default().to_vec();
    let cells = |row: &rusqlite::Row| (0..columns).map(|at| row.get_ref(at).map(bytes)).collect();
    statement.query_map([], cells)?.collect()
}

fn postgres_rows(client: &mut postgres::Client, query: &str) -> Result<Vec<Row>, postgres::Error> {
    let cell = |row: &postgres::Row, column: usize| {
        let as_text =
            row.try_get::<_, Option<String>>(column).map(|text| text.map(String::into_bytes));
        as_text.or_else(|_| row.try_get(column)).map(Option::unwrap_or_default)
    };
    let rows = client.query(query, &[])?;
    rows.iter().map(|row| (0..row.len()).map(|column| cell(row, column)).collect()).collect()
}
