#!/bin/sh
# build-binaries.sh [PYTHON...]: builds this platform's wheel and npm packages into dist/, and sees that each loads.
# Each free-threaded PYTHON gets a wheel of its own. Run it in a Python environment that it may install into.
set -eu
python -m pip install --quiet maturin
[ -d node_modules ] || npm ci --ignore-scripts --no-audit --no-fund

for python in "$(python -c 'import sys; print(sys.executable)')" "$@"; do
  python scripts/optimize/run.py maturin build --locked --release --interpreter "$python" --out dist
  wheels=$(mktemp -d)
  python -m pip --python "$python" install --quiet --no-index --find-links dist --target "$wheels" ratewell
  PYTHONPATH=$wheels "$python" -m ratewell check examples/ratelimit.yaml
  rm -r "$wheels"
done

python scripts/optimize/run.py node bindings-node/scripts/build.mjs
node bindings-node/dist/cli.js check examples/ratelimit.yaml
node bindings-node/scripts/pack.mjs dist
