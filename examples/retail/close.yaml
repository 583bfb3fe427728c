pipeline: close
schedule: monthly
timezone: Europe/Berlin
start_after: {business_days: 3, at: "06:00"}
jobs:
  statement:
    run: python3 warehouse.py statement
    needs: sales.clean
    bi_import: true
    reads: period
baselines:
  books_closed: {jobs: statement, by: {business_days: 3, at: "12:00"}}
