# shellcheck shell=bash
# Shared by the scripts that install their own tools. Nothing is installed outside this folder.

TIDEGATE_CACHE=${TIDEGATE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tidegate}

# Prints the bin folder of a virtual environment that holds a requirements file, made on first use.
# It is named after the file's contents, so checkouts with different pins do not disturb each other.
python_tools() {
  local venv
  venv=$TIDEGATE_CACHE/tools/$(basename "$(dirname "$1")")-$(cksum <"$1" | cut -d' ' -f1)
  mkdir -p "$TIDEGATE_CACHE/tools"
  (
    flock 9
    if [ ! -e "$venv/complete" ]; then
      echo "Installing $1 into $venv" >&2
      python3 -m venv --clear "$venv" && "$venv/bin/pip" install --quiet --requirement "$1" &&
        touch "$venv/complete"
    fi
  ) 9>"$venv.lock" >&2 || return
  echo "$venv/bin"
}

# Prints the folder of a conda-forge package, installed on first use.
conda_tool() {
  local folder=$TIDEGATE_CACHE/tools/$1-$2
  if ! compgen -G "$folder/conda-meta/$1-*.json" >/dev/null; then
    micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "$1=$2" >&2 || return
  fi
  echo "$folder"
}

# Packs a binary as Lambda wants it. The same binary always gives the same zip file.
zip_function() {
  python3 - "$1" "$2" <<'PYTHON'
import pathlib, sys, zipfile
entry = zipfile.ZipInfo("bootstrap")
entry.external_attr = 0o100755 << 16
with zipfile.ZipFile(sys.argv[2], "w") as archive:
    archive.writestr(entry, pathlib.Path(sys.argv[1]).read_bytes(), zipfile.ZIP_DEFLATED)
PYTHON
}
