//! The views. Each reads what it needs and draws it.

mod baselines;
mod drift;
mod graph;
mod grid;
mod job;
mod overview;
mod pools;
mod run;
mod why;

use maud::Markup;
use tidegate_store::Store;

use crate::{Page, Result, Site, page::View};

impl<S: Store> Site<'_, S> {
    pub(crate) async fn draw(&mut self, page: &Page) -> Result<Markup> {
        match page.view {
            View::Overview => self.overview().await,
            View::Drift => self.drift().await,
            View::Pools => self.pools().await,
            View::Grid => self.grid(page).await,
            View::Graph => self.graph(page).await,
            View::Run => self.run(page).await,
            View::Job => self.job(page).await,
        }
    }
}
