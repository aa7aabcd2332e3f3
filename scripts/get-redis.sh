#!/bin/sh
# Puts a redis-server in FOLDER/bin, unless there is one on PATH. It needs no root.
set -eu
folder=$1
if command -v redis-server >/dev/null; then exit 0; fi

if command -v apt-get >/dev/null; then
  echo "No redis-server on PATH: unpacking the system's package into $folder"
  mkdir -p "$folder/lists/partial" "$folder/cache/archives/partial" "$folder/bin"
  apt() {
    apt-get -qq -o Dir::State::Lists="$folder/lists" -o Dir::Cache="$folder/cache" -o Debug::NoLocking=1 \
      -o APT::Sandbox::User="$(id -un)" "$@"
  }
  apt update
  apt install --download-only --no-install-recommends --reinstall --yes redis-server redis-tools
  for package in "$folder"/cache/archives/*.deb; do dpkg -x "$package" "$folder/root"; done
  rm -r "$folder/lists" "$folder/cache"
  cat >"$folder/bin/redis-server" <<'SCRIPT'
#!/bin/sh
root=$(dirname "$0")/../root
LD_LIBRARY_PATH=$(echo "$root"/usr/lib/*-linux-*) exec "$root/usr/bin/redis-server" "$@"
SCRIPT
  chmod +x "$folder/bin/redis-server"
elif conda=$(command -v micromamba || command -v mamba || command -v conda); then
  echo "No redis-server on PATH: installing conda-forge's into $folder"
  "$conda" create --quiet --yes --prefix "$folder" --override-channels --channel conda-forge redis-server
else
  echo "No redis-server on PATH, and neither apt-get nor conda to fetch one. Please install Redis." >&2
  exit 1
fi
