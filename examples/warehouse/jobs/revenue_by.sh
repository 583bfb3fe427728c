#!/bin/sh
# Sums the day's sales by the column that the argument names.
# shellcheck source-path=SCRIPTDIR source=common.sh
. jobs/common.sh

totals() {
    awk -F, -v by="$1" '
        NR == 1 { for (i = 1; i <= NF; i++) if ($i == by) column = i; next }
        { cents[$column] += $4 }
        END { for (key in cents) printf "%s,%.0f\n", key, cents[key] | "sort" }' "$day/sales.csv"
}

write "$day/revenue_by_$1.csv" totals "$1"
