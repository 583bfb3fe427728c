# yaml-language-server: $schema=pipeline.schema.json

pipeline: hello
schedule: daily # or hourly, weekly, monthly, every 15m, "30 2 * * *"
timezone: UTC

# Commands run in this folder. $TIDEGATE_PERIOD names the day whose data they process.
jobs:
  orders:
    estimate: 2s # the cost until there is history; the longest path starts first
    retries: 2
    run: |
      mkdir -p "hello-out/$TIDEGATE_PERIOD" &&
      printf '%s\n' 120 80 45 > "hello-out/$TIDEGATE_PERIOD/orders"

  refunds:
    estimate: 1s
    run: |
      mkdir -p "hello-out/$TIDEGATE_PERIOD" &&
      printf '%s\n' -45 > "hello-out/$TIDEGATE_PERIOD/refunds"

  revenue:
    needs: [orders, refunds]
    estimate: 1s
    run: |
      cd "hello-out/$TIDEGATE_PERIOD" || exit
      total=0
      for file in orders refunds; do
        while read -r amount; do total=$((total + amount)); done < "$file" || exit
      done
      echo "$total" > revenue

  # It starts only when everything else has succeeded, so nobody sees half a day.
  bi_import:
    needs: all
    estimate: 1s
    run: |
      read -r total < "hello-out/$TIDEGATE_PERIOD/revenue" &&
      echo "Revenue on $TIDEGATE_PERIOD: $total" > hello-out/dashboard.txt
