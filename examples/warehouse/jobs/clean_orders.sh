#!/bin/sh
# Drops repeated orders and those with no quantity, and tidies product names.
# shellcheck source-path=SCRIPTDIR source=common.sh
. jobs/common.sh

clean() {
    awk -F, -v OFS=, '
        $4 == "" || seen[$1]++ { next }
        { gsub(/ /, "", $3); $3 = tolower($3); print }' "$day/raw_orders.csv"
}

write "$day/orders.csv" clean
