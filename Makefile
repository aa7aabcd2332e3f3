# Everything that these targets install stays in the checkout: .venv, node_modules, target and .tools.

PYTHON ?= python3
TOOLS := $(CURDIR)/.tools
# Programs that the tests and the benchmark run. Each is fetched unless it is on PATH.
PROGRAMS := redis-server nginx nutcracker wrk
VENV := $(CURDIR)/.venv
export VIRTUAL_ENV := $(VENV)
export PATH := $(VENV)/bin:$(PATH):$(subst $() ,:,$(PROGRAMS:%=$(TOOLS)/%/bin))
export PIP_DISABLE_PIP_VERSION_CHECK := 1
# Lets cargo build the Python module without a libpython to link to.
export PYO3_BUILD_EXTENSION_MODULE := 1
LIBRARY := $(if $(filter Darwin,$(shell uname)),dylib,so)
RUST := --locked --package ratewell --package ratewell-cli --package ratewell-node --package ratewell-examples --all-features
TARGET := $(or $(CARGO_TARGET_DIR),target)
KOTLIN := bindings-uniffi/kotlin/target
NODE_PEERS := express-rate-limit ioredis rate-limit-redis rate-limiter-flexible

.PHONY: demo test test-interop test-servers test-dist lint bench fuzz dist build python kotlin gozero schema $(PROGRAMS)

demo: .venv/.demo python
	$(VENV)/bin/python examples/demo.py

test: build redis-server nginx nutcracker
	cargo test $(RUST)
	node --test bindings-node/tests/*.test.js
	$(VENV)/bin/pytest

# Needs Go, and a JDK with Maven.
test-interop: .venv/.test python kotlin gozero redis-server
	$(VENV)/bin/pytest tests/interop/*.py

# The Redis store's tests on conda-forge's Redis 8 and Valkey. Needs micromamba.
test-servers: build nutcracker
	micromamba create --quiet --yes --prefix $(TOOLS)/redis-8 --channel conda-forge 'redis-server>=8'
	micromamba create --quiet --yes --prefix $(TOOLS)/valkey --channel conda-forge valkey-server
	set -e; for server in redis-8/bin/redis-server valkey/bin/valkey-server; do \
	  export REDIS_SERVER=$(TOOLS)/$$server; $$REDIS_SERVER --version; \
	  cargo test $(RUST) --quiet; \
	  $(VENV)/bin/pytest --quiet bindings-python/tests tests/test_*redis*.py tests/test_outages.py; \
	done

# ONLY="node growth" runs some races, and leaves the docs alone.
bench: .venv/.bench node_modules/.package-lock.json gozero redis-server wrk
	npm install --prefix $(TOOLS)/peers --no-audit --no-fund --loglevel=error $(NODE_PEERS)
	$(VENV)/bin/maturin develop --locked --quiet --release
	node bindings-node/scripts/build.mjs
	cargo build --locked --release --package ratewell-bench --package ratewell-cli
	PYTHONPATH=tests NODE_PATH=$(TOOLS)/peers/node_modules $(VENV)/bin/python bench/run.py $(ONLY)

# Needs cargo-fuzz and a nightly toolchain.
FUZZ_SECONDS ?= 600
fuzz:
	set -e; for target in $$(cargo fuzz list); do \
	  cargo +nightly fuzz run $$target -- -dict=fuzz/words.dict -max_total_time=$(FUZZ_SECONDS); \
	done

dist: .venv/.demo node_modules/.package-lock.json
	rm -rf dist
	scripts/build-binaries.sh
	$(VENV)/bin/maturin sdist --out dist
	cargo package --locked --package ratewell --package ratewell-cli --no-verify --allow-dirty
	cp target/package/*.crate dist

# Installs each package outside the checkout, and the last commit from its git URL. Most build from source.
test-dist: .venv/.test python dist
	$(VENV)/bin/pytest tests/packages/*.py

lint: build .venv/.lint
	$(VENV)/bin/python scripts/check-layout.py
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-features --all-targets -- --deny warnings
	cargo clippy --locked --package ratewell --no-default-features -- --deny warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy bindings-python/python/ratewell examples
	$(VENV)/bin/stubtest ratewell._native
	node bindings-node/scripts/types.mjs --check
	npx biome ci --error-on-warnings
	npx tsc --project bindings-node --noEmit

build: .venv/.test node_modules/.package-lock.json python
	cargo build $(RUST) --all-targets
	RATEWELL_ADDON=$(CURDIR)/target/debug/libratewell_node.$(LIBRARY) node bindings-node/scripts/build.mjs

python: .venv/.demo
	$(VENV)/bin/maturin develop --locked --quiet

# The tests load the debug library. Only the release one goes into the jar.
kotlin: kotlin-debug

jar: kotlin-release
	mvn --batch-mode --quiet --file bindings-uniffi/kotlin package -Dmaven.test.skip

kotlin-debug kotlin-release: kotlin-%:
	cargo build --locked --package ratewell-uniffi --features bindgen $(if $(filter release,$*),--release)
	$(TARGET)/$*/uniffi-bindgen generate $(TARGET)/$*/libratewell_uniffi.$(LIBRARY) --language kotlin --no-format \
	  --out-dir $(KOTLIN)/generated
	mkdir -p $(KOTLIN)/native/$* && cp $(TARGET)/$*/libratewell_uniffi.$(LIBRARY) $(KOTLIN)/native/$*

gozero:
	go build -C tests/interop/gozero -o $(TOOLS)/gozero .

$(PROGRAMS):
	@scripts/get-program.sh $(TOOLS)/$@ $@

schema:
	cargo run --quiet --package ratewell-cli -- schema > docs/config.schema.json

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv
	$(VENV)/bin/python -m pip install --quiet --upgrade 'pip>=25.1'

# One of pyproject.toml's dependency groups.
.venv/.%: pyproject.toml | .venv/pyvenv.cfg
	$(VENV)/bin/python -m pip install --quiet --group $*
	@touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
