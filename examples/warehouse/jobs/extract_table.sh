#!/bin/sh
# Takes tonight's copy of a small table.
# shellcheck source-path=SCRIPTDIR source=common.sh
. jobs/common.sh

write "$day/$1.csv" cat "source/$1.csv"
