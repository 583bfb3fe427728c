pools: {default: 4, warehouse: 2, gpu: 2}
---
pipeline: sales
schedule: daily
timezone: Europe/Berlin
start_after: 1h
jobs:
  extract_orders: {message: {}, estimate: 35m}
  extract_customers: {message: {}, estimate: 12m}
  extract_products: {message: {}, estimate: 6m}
  clean_orders: {message: {}, estimate: 25m, needs: extract_orders, uses: {warehouse: 1}}
  clean_customers: {message: {}, estimate: 20m, needs: extract_customers, uses: {warehouse: 1}}
  join_sales: {message: {}, estimate: 40m, needs: [clean_orders, clean_customers, extract_products], uses: {warehouse: 1}}
  by_region: {message: {}, estimate: 30m, needs: join_sales, uses: {warehouse: 1}}
  by_product: {message: {}, estimate: 25m, needs: join_sales, uses: {warehouse: 1}}
  running_total: {message: {}, estimate: 15m, needs: [join_sales, running_total@-1], uses: {warehouse: 1}}
  bi_import: {message: {}, estimate: 20m, needs: all}
baselines:
  morning_report: {jobs: [bi_import], by: "06:00", margin: 30m}
---
pipeline: finance
schedule: daily
timezone: Europe/Berlin
start_after: 1h
jobs:
  invoices: {message: {}, estimate: 20m}
  fx_rates: {message: {}, estimate: 5m}
  ledger: {message: {}, estimate: 30m, needs: [invoices, fx_rates], uses: {warehouse: 1}}
  bi_import: {message: {}, estimate: 10m, needs: all}
baselines:
  daily_close: {jobs: [bi_import], by: "08:00", margin: 1h}
---
pipeline: marketing
schedule: daily
timezone: Europe/Berlin
jobs:
  ad_spend: {message: {}, estimate: 10m}
  attribution: {message: {}, estimate: 20m, needs: ad_spend}
  bi_import: {message: {}, estimate: 5m, needs: all}
---
pipeline: churn
schedule: every 6h
timezone: Europe/Berlin
jobs:
  features: {message: {}, estimate: 2h, needs: train@-1, uses: {gpu: 1}}
  train: {message: {}, estimate: 3h, needs: features, uses: {gpu: 1}}
  score: {message: {}, estimate: 20m, needs: train}
