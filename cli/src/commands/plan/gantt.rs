//! A Gantt chart for the terminal. The key path is marked by shape, so it needs no colour.

use tidegate_model::Instant;

use crate::output::table;

const COLUMNS: usize = 40;
const SHOWN: usize = 40;
const LEGEND: &str = "* and █ key path   ▒ other work   · ready, waiting for a slot";

pub struct Row {
    pub label: String,
    pub key: bool,
    /// Ready, start and end; `None` for a job that never runs.
    pub times: Option<[Instant; 3]>,
    pub notes: Vec<String>,
}

pub struct Chart<'a> {
    /// The stretch of time that is drawn.
    pub from: Instant,
    pub to: Instant,
    /// A deadline to rule through the chart.
    pub due: Option<Instant>,
    /// Those of the rows' notes.
    pub headings: &'a [&'a str],
    pub all_rows: bool,
}

impl Chart<'_> {
    pub fn draw(&self, rows: Vec<Row>) -> String {
        let mut lines =
            vec![["  JOB", ""].iter().chain(self.headings).map(|cell| (*cell).into()).collect()];
        let shown = self.choose(&rows);
        for row in &shown {
            let label = format!("{} {}", if row.key { '*' } else { ' ' }, row.label);
            lines.push([label, self.bar(row)].into_iter().chain(row.notes.clone()).collect());
        }
        let more = match rows.len() - shown.len() {
            0 => String::new(),
            more => format!("  and {more} more; --all shows them\n"),
        };
        let rule = if self.due_column().is_some() { "   | due" } else { "" };
        format!("{}{more}  {LEGEND}{rule}\n", table(lines))
    }

    /// The key path first, and then the longest jobs, in their own order.
    fn choose<'r>(&self, rows: &'r [Row]) -> Vec<&'r Row> {
        let mut places: Vec<_> = (0..rows.len()).collect();
        if !self.all_rows {
            let length = |row: &Row| row.times.map(|[_, start, end]| end - start);
            places.sort_by_key(|place| {
                (!rows[*place].key, length(&rows[*place]).map(std::cmp::Reverse))
            });
            places.truncate(SHOWN);
            places.sort_unstable();
        }
        places.into_iter().map(|place| &rows[place]).collect()
    }

    /// `None` if no deadline lies within the chart.
    fn due_column(&self) -> Option<usize> {
        self.due.filter(|at| (self.from..=self.to).contains(at)).map(|at| self.column(at))
    }

    fn column(&self, at: Instant) -> usize {
        let share =
            (at - self.from).as_seconds_f64() / (self.to - self.from).as_seconds_f64().max(0.001);
        (share.clamp(0.0, 1.0) * COLUMNS as f64).round() as usize
    }

    fn bar(&self, row: &Row) -> String {
        let mut cells = [' '; COLUMNS + 1];
        if let Some(column) = self.due_column() {
            cells[column] = '|';
        }
        if let Some([ready, start, end]) = row.times.map(|times| times.map(|at| self.column(at))) {
            cells[ready.min(start)..start].fill('·');
            cells[start..end.max(start + 1)].fill(if row.key { '█' } else { '▒' });
        }
        cells.iter().collect()
    }
}
