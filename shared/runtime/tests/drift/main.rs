//! λ against the real engine, and the drift check over a store.

mod check;
mod prediction;
mod world;

const FEATURES: &str = "
pipeline: features
schedule: hourly
owner: ml
jobs:
  build: {run: x, estimate: 2000s, needs: [build@-1, train@-1]}
  train: {run: x, estimate: 2000s, needs: [build, train@-1]}
";
