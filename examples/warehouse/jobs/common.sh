# shellcheck shell=sh
# Every job starts with this.
set -eu
export LC_ALL=C

day="out/$TIDEGATE_PERIOD"
mkdir -p "$day"

# write FILE COMMAND...
# The file appears whole or not at all, and two attempts never share a draft.
write() {
    file=$1
    shift
    draft="$file.$TIDEGATE_OUTPUT_ID.draft"
    "$@" >"$draft" || { rm -f "$draft"; exit 1; }
    mv "$draft" "$file"
    echo "wrote $file"
}
