pipeline: sales
schedule: daily
timezone: Europe/Berlin
params: {count_cancelled: false}
defaults: {uses: sqlite_writer}
jobs:
  extract:
    run: python3 extract.py "$TIDEGATE_SHARD"
    shards: "{vars.tables}"
    uses: default
  load:
    run: python3 warehouse.py load "$TIDEGATE_SHARD"
    shards: "{vars.tables}"
    needs: {job: extract, by_shard: true}
    env: {FILE: "{inputs.extract.output.file}"}
  clean:
    run: python3 warehouse.py clean "$TIDEGATE_SHARD"
    shards: "{vars.tables}"
    needs: {job: load, by_shard: true}
    env: {COUNT_CANCELLED: "{params.count_cancelled}"}
  bi_import:
    run: python3 warehouse.py dashboard
    needs: all
