#!/bin/sh
# Gives each order its region, category and value. An unknown key fails the job.
# shellcheck source-path=SCRIPTDIR source=common.sh
. jobs/common.sh

sales() {
    awk -F, -v OFS=, '
        BEGIN { print "order,region,category,cents" }
        FNR == 1 { table++; next }
        table == 1 { region[$1] = $2; next }
        table == 2 { category[$1] = $2; price[$1] = $3; next }
        !($2 in region) || !($3 in price) {
            print "order " $1 " has an unknown customer or product" | "cat >&2"
            exit 1
        }
        { print $1, region[$2], category[$3], $4 * price[$3] }
    ' "$day/customers.csv" "$day/products.csv" "$day/orders.csv"
}

write "$day/sales.csv" sales
