#!/bin/sh
# Fails, and so keeps the BI import shut, unless both summaries add up alike.
# shellcheck source-path=SCRIPTDIR source=common.sh
. jobs/common.sh

sum() {
    awk -F, '{ total += $2 } END { printf "%.0f\n", total }' "$day/revenue_by_$1.csv"
}

by_region=$(sum region)
by_category=$(sum category)
echo "by region: $by_region cents; by category: $by_category cents"
[ "$by_region" -gt 0 ] && [ "$by_region" -eq "$by_category" ]
