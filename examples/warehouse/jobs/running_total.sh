#!/bin/sh
# Adds the day's revenue to the total of the night before.
# shellcheck source-path=SCRIPTDIR source=common.sh
. jobs/common.sh

# Days sort by name, so the folder before this one is the previous run.
before=0
for folder in out/*/; do
    [ "$folder" = "$day/" ] && break
    if [ -f "${folder}running_total" ]; then read -r before <"${folder}running_total"; fi
done

total() {
    awk -F, -v total="$before" '{ total += $2 } END { printf "%.0f\n", total }' \
        "$day/revenue_by_region.csv"
}

write "$day/running_total" total
