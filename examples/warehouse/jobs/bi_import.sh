#!/bin/sh
# Stands in for a BI tool: publishes the day as a report.
# shellcheck source-path=SCRIPTDIR source=common.sh
. jobs/common.sh

report() {
    awk -F, -v day="$TIDEGATE_PERIOD" '
        BEGIN { print "Revenue on " day; split("By region,By category,Running total", titles) }
        FNR == 1 { print "\n" titles[++table] }
        { printf "  %-10s %14.2f\n", (NF > 1 ? $1 : ""), $NF / 100 }
    ' "$day/revenue_by_region.csv" "$day/revenue_by_category.csv" "$day/running_total"
}

write "$day/dashboard.txt" report
cat "$day/dashboard.txt"
