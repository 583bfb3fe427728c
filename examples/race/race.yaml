# Two workers race for one job, and only the winner's data is used:
#
#   tidegate run examples/race
#
# The first attempt of `export` hangs with half a file written. Once it is far past its estimate
# a second attempt starts beside it. The first result wins, and the other attempt is stopped.
pipeline: race
schedule: daily

jobs:
  export:
    run: sh export.sh
    estimate: 1s
    safe_to_duplicate: true
  dashboard:
    run: sh dashboard.sh
    estimate: 1s
    needs: all
