# Everything that these targets install stays in the checkout: .venv, node_modules, target and .tools.

PYTHON ?= python3
TOOLS := $(CURDIR)/.tools
VENV := $(CURDIR)/.venv
export VIRTUAL_ENV := $(VENV)
export PATH := $(VENV)/bin:$(PATH):$(TOOLS)/redis/bin
export PIP_DISABLE_PIP_VERSION_CHECK := 1
# Lets cargo build the Python module without a libpython to link to.
export PYO3_BUILD_EXTENSION_MODULE := 1
LIBRARY := $(if $(filter Darwin,$(shell uname)),dylib,so)
RUST := --locked --workspace --exclude ratewell-python --all-features

.PHONY: demo test lint build python redis schema

demo: .venv/.demo python
	$(VENV)/bin/python examples/demo.py

test: build redis
	cargo test $(RUST)
	node --test bindings-node/tests/*.test.js
	$(VENV)/bin/pytest

lint: build .venv/.lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-features --all-targets -- --deny warnings
	cargo clippy --locked --package ratewell --no-default-features -- --deny warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy bindings-python/python/ratewell examples
	$(VENV)/bin/stubtest ratewell._native
	npx biome ci --error-on-warnings
	npx tsc --project bindings-node --noEmit

build: .venv/.test node_modules/.package-lock.json python
	cargo build $(RUST) --all-targets
	RATEWELL_ADDON=$(CURDIR)/target/debug/libratewell_node.$(LIBRARY) node bindings-node/scripts/build.mjs

python: .venv/.demo
	$(VENV)/bin/maturin develop --locked --quiet

redis:
	@scripts/get-redis.sh $(TOOLS)/redis

schema:
	cargo run --quiet --package ratewell -- schema > docs/config.schema.json

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv
	$(VENV)/bin/python -m pip install --quiet --upgrade 'pip>=25.1'

# One of pyproject.toml's dependency groups.
.venv/.%: pyproject.toml | .venv/pyvenv.cfg
	$(VENV)/bin/python -m pip install --quiet --group $*
	@touch $@

node_modules/.package-lock.json: package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
