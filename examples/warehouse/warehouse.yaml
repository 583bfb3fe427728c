# A nightly warehouse for a small shop. Each job writes one table to out/<period>/.
pipeline: warehouse
schedule: daily
timezone: Europe/Berlin
start_after: 30m

x-extract: &extract
  uses: {shop_database: 1}
  retries: 2
  timeout: 30m

jobs:
  extract_orders:
    <<: *extract
    run: sh jobs/extract_orders.sh
    estimate: 20m
  extract_customers:
    <<: *extract
    run: sh jobs/extract_table.sh customers
    estimate: 5m
  extract_products:
    <<: *extract
    run: sh jobs/extract_table.sh products
    estimate: 2m

  clean_orders:
    run: sh jobs/clean_orders.sh
    needs: extract_orders
    estimate: 15m
  join_sales:
    run: sh jobs/join_sales.sh
    needs: [clean_orders, extract_customers, extract_products]
    estimate: 25m

  revenue_by_region:
    run: sh jobs/revenue_by.sh region
    needs: join_sales
    estimate: 10m
  revenue_by_category:
    run: sh jobs/revenue_by.sh category
    needs: join_sales
    estimate: 10m
  running_total:
    run: sh jobs/running_total.sh
    needs: [revenue_by_region, running_total@-1] # builds on the night before
    estimate: 5m
  reconcile:
    run: sh jobs/reconcile.sh
    needs: [revenue_by_region, revenue_by_category]
    estimate: 3m

  bi_import:
    run: sh jobs/bi_import.sh
    needs: all
    estimate: 10m

baselines:
  morning_report:
    jobs: [bi_import]
    by: "06:00"
    margin: 30m
    priority: 7
