//! The addresses of pages.

use tidegate_engine::Label;
use tidegate_model::Name;
use url::form_urlencoded;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum View {
    #[default]
    Overview,
    Drift,
    Pools,
    Grid,
    Graph,
    Run,
    Job,
}

impl View {
    const ALL: [Self; 7] =
        [Self::Overview, Self::Drift, Self::Pools, Self::Grid, Self::Graph, Self::Run, Self::Job];

    pub fn path(self) -> &'static str {
        match self {
            Self::Overview => "/",
            Self::Drift => "/drift",
            Self::Pools => "/pools",
            Self::Grid => "/grid",
            Self::Graph => "/graph",
            Self::Run => "/run",
            Self::Job => "/job",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Overview => "Overview",
            Self::Drift => "Drift",
            Self::Pools => "Pools",
            Self::Grid => "Grid",
            Self::Graph => "Graph",
            Self::Run => "Timeline",
            Self::Job => "Job",
        }
    }

    pub fn is_of_a_pipeline(self) -> bool {
        self >= Self::Grid
    }
}

/// A view and what it shows. Parts that the view has no use for are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Page {
    pub(crate) view: View,
    pub(crate) pipeline: Name,
    pub(crate) job: Name,
    /// For the grid, the last one shown.
    pub(crate) period: Option<String>,
    /// Only jobs with this in their name.
    pub(crate) find: String,
}

impl Page {
    /// Reads a path with its query.
    pub fn parse(address: &str) -> Option<Self> {
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let mut page = Self::top(View::ALL.into_iter().find(|view| view.path() == path)?);
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            match (&*key, value.trim()) {
                (_, "") => {}
                ("pipeline", name) => page.pipeline = name.into(),
                ("job", name) => page.job = name.into(),
                ("period", period) => page.period = Some(period.into()),
                ("find", text) => page.find = text.into(),
                _ => {}
            }
        }
        Some(page)
    }

    pub(crate) fn top(view: View) -> Self {
        Self { view, ..Self::default() }
    }

    pub(crate) fn of(view: View, pipeline: &Name) -> Self {
        Self { pipeline: pipeline.clone(), ..Self::top(view) }
    }

    pub(crate) fn job(pipeline: &Name, job: &Name) -> Self {
        Self { job: job.clone(), ..Self::of(View::Job, pipeline) }
    }

    pub(crate) fn run(pipeline: &Name, period: &str) -> Self {
        Self::of(View::Run, pipeline).at(period)
    }

    pub(crate) fn at(self, period: &str) -> Self {
        Self { period: Some(period.into()), ..self }
    }

    fn parts(&self) -> impl Iterator<Item = (&str, &str)> {
        let period = self.period.as_deref().unwrap_or_default();
        let parts = [
            ("pipeline", &*self.pipeline),
            ("job", &self.job),
            ("period", period),
            ("find", &self.find),
        ];
        parts.into_iter().filter(|(_, value)| !value.is_empty())
    }

    pub(crate) fn address(&self) -> String {
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(self.parts()).finish();
        format!("{}{}{query}", self.view.path(), if query.is_empty() { "" } else { "?" })
    }

    /// Its id within a report.
    pub(crate) fn anchor(&self) -> String {
        let view = self.view.title().to_lowercase();
        self.parts().fold(view, |anchor, (_, part)| format!("{anchor}/{part}"))
    }

    pub(crate) fn finds(&self, job: &str) -> bool {
        job.to_lowercase().contains(&self.find.to_lowercase())
    }
}

impl From<&Label> for Page {
    fn from(label: &Label) -> Self {
        match &label.job {
            Some(job) => Self::job(&label.pipeline, job).at(&label.period),
            None => Self::run(&label.pipeline, &label.period),
        }
    }
}
