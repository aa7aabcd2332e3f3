#!/bin/sh
# get-program.sh FOLDER PROGRAM: puts PROGRAM in FOLDER/bin, unless it is on PATH. It needs no root.
set -eu
folder=$1 program=$2
if command -v "$program" >/dev/null; then exit 0; fi

if command -v apt-get >/dev/null; then
  echo "No $program on PATH: unpacking the system's package into $folder"
  mkdir -p "$folder/lists/partial" "$folder/cache/archives/partial" "$folder/bin"
  apt() {
    apt-get -qq -o Dir::State::Lists="$folder/lists" -o Dir::Cache="$folder/cache" -o Debug::NoLocking=1 \
      -o APT::Sandbox::User="$(id -un)" "$@"
  }
  apt update
  apt install --download-only --no-install-recommends --yes "$program"
  for package in "$folder"/cache/archives/*.deb; do dpkg -x "$package" "$folder/root"; done
  rm -r "$folder/lists" "$folder/cache"
  cat >"$folder/bin/$program" <<'SCRIPT'
#!/bin/sh
root=$(dirname "$0")/../root
program=$(PATH=$root/usr/bin:$root/usr/sbin command -v "${0##*/}")
LD_LIBRARY_PATH=$(echo "$root"/usr/lib/*-linux-*) exec "$program" "$@"
SCRIPT
  chmod +x "$folder/bin/$program"
elif conda=$(command -v micromamba || command -v mamba || command -v conda); then
  echo "No $program on PATH: installing conda-forge's into $folder"
  "$conda" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge "$program"
else
  echo "No $program on PATH, and neither apt-get nor conda to fetch it. Please install it." >&2
  exit 1
fi
