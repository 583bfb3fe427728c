#!/bin/sh
# Each attempt writes to a file of its own, so two that run at once cannot mix their rows.
set -eu
mkdir -p out
file="out/orders-$TIDEGATE_OUTPUT_ID.csv"

seq 1 50 > "$file"
if [ "$TIDEGATE_ATTEMPT" = 1 ]; then
  echo "stuck with half of the rows in $file"
  sleep 600
fi
seq 51 100 >> "$file"

# Dependants are given this only if this attempt's result is the one accepted.
echo "$file" > "$TIDEGATE_OUTPUT"
