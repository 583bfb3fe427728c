pools:
  warehouse: {slots: 2, starts_per_second: 1}
retention: 90d
---
pipeline: sales
schedule: daily
timezone: Europe/Berlin
weekdays: mon-fri
holidays: [2026-12-25]
start_after: 30m
since: 2026-06-01
overlap: false
catch_up: latest
owner: finance
x-careful: &careful {retries: 2, retry_delay: 30s, timeout: 1h}
jobs:
  extract:
    <<: *careful
    run: |
      ./extract.sh
      echo "done: é"
    estimate: 10m
    renamed_from: pull
  vendor_file: {external: true}
  score:
    message: {model: churn, sizes: [1, 2.5]}
    queue: scoring
    shards: [eu, us]
    safe_to_duplicate: true
  load:
    run: ./load.sh
    needs:
      - extract
      - score
      - clicks.sessionize
      - load@-1
      - {job: vendor_file, optional_until: "05:00"}
    uses: {warehouse: 2}
  tidy: {run: ./tidy.sh, needs: load, always: true}
  bi_import: {run: ./refresh.sh, needs: all}
baselines:
  morning: {jobs: [bi_import, score], by: "06:00", margin: 30m, priority: 7, owner: bi}
---
pipeline: clicks
schedule: hourly
jobs:
  sessionize: {run: ./sessions.sh, needs: [{job: sales.load@-1, match: latest}]}
