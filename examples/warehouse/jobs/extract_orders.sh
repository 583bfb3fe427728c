#!/bin/sh
# Stands in for the shop's database: the same untidy orders for the same day.
# shellcheck source-path=SCRIPTDIR source=common.sh
. jobs/common.sh

orders() {
    awk -F, -v day="$TIDEGATE_PERIOD" '
        function draw(n) { seed = seed * 16807 % 2147483647; return seed % n }
        NR > 1 { products[count++] = $1 }
        END {
            seed = day; gsub(/-/, "", seed)
            print "order,customer,product,quantity"
            for (n = 1800 + draw(400); n > 0; n--) {
                customer = 1 + draw(8)
                product = products[draw(count)]
                if (draw(20) == 0) product = " " toupper(product)
                quantity = draw(50) == 0 ? "" : 1 + draw(3)
                row = day "-" n "," customer "," product "," quantity
                print row
                if (draw(40) == 0) print row
            }
        }' source/products.csv
}

write "$day/raw_orders.csv" orders
