#!/bin/sh
# Reads the file that the accepted attempt named, and never "the newest file in the folder".
set -eu
# With jq: jq -r '.[0].output'
file=$(printf '%s' "$TIDEGATE_INPUTS" | sed 's/.*"output":"\([^"]*\)".*/\1/')
echo "$(grep -c '' "$file") orders from $file" | tee "out/dashboard-$TIDEGATE_PERIOD.txt"
