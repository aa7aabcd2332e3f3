name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"
  # It has no stable ABI, so it needs wheels of its own.
  FREE_THREADED: 3.14t

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: { python-version: "3.11" }
      - uses: actions/setup-node@v5
        with: { node-version: 20 }
      - uses: actions/setup-go@v6
        with: { go-version-file: tests/interop/gozero/go.mod }
      - uses: actions/setup-java@v5
        with: { distribution: temurin, java-version: 17 }
      - run: rustup toolchain install --profile default "$RUSTUP_TOOLCHAIN"
      - run: .ci/run

  sources:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install --profile minimal "$RUSTUP_TOOLCHAIN"
      - run: pipx run maturin sdist --out dist
      - run: cargo package --locked --package ratewell --package ratewell-cli && cp target/package/*.crate dist
      - uses: actions/upload-artifact@v4
        with: { name: sources, path: dist }

  linux:
    strategy:
      fail-fast: false
      matrix:
        libc: [gnu, musl]
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        include:
          # AlmaLinux 8 has glibc 2.28, the oldest that Node 20 runs on.
          - libc: gnu
            image: almalinux:8
            install: >-
              dnf -y module enable nodejs:20 && dnf -y install gcc make nodejs npm python3.11 python3.11-pip redis
              && ln -sf python3.11 /usr/bin/python3
          - libc: musl
            image: node:20-alpine
            install: apk add build-base curl linux-headers patchelf python3 redis && export RUSTFLAGS=-Ctarget-feature=-crt-static
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - name: Build in ${{ matrix.image }}
        env:
          IMAGE: ${{ matrix.image }}
          SCRIPT: |
            ${{ matrix.install }}
            curl --proto =https -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal --component llvm-tools --default-toolchain "$RUSTUP_TOOLCHAIN"
            . ~/.cargo/env
            python3 -m venv /tmp/venv && . /tmp/venv/bin/activate
            pip install uv && uv python install "$FREE_THREADED"
            scripts/build-binaries.sh "$(uv python find "$FREE_THREADED")"
        run: >-
          docker run --rm --env RUSTUP_TOOLCHAIN --env FREE_THREADED --env GITHUB_REPOSITORY
          --volume "$PWD:/src" --workdir /src "$IMAGE" sh -ec "$SCRIPT"
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.runner }}-${{ matrix.libc }}", path: dist }

  macos-and-windows:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.runner }}
    env:
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with: { python-version: "3.11" }
      - uses: actions/setup-node@v5
        with: { node-version: 20 }
      - uses: actions/setup-python@v6
        id: free-threaded
        with: { python-version: "${{ env.FREE_THREADED }}", update-environment: false }
      - run: brew install redis
        if: runner.os == 'macOS'
      - run: rustup toolchain install --profile minimal --component llvm-tools "$RUSTUP_TOOLCHAIN"
        shell: bash
      - run: scripts/build-binaries.sh "$OTHER_PYTHON"
        shell: bash
        env:
          OTHER_PYTHON: ${{ steps.free-threaded.outputs.python-path }}
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.runner }}", path: dist }

  release:
    if: github.ref_type == 'tag'
    needs: [test, sources, linux, macos-and-windows]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      # The tests hold the other manifests to this one.
      - name: Check that the tag is the version
        run: |
          version=$(node --print 'require("./package.json").version')
          [ "$GITHUB_REF_NAME" = "v$version" ] || { echo "The tag is $GITHUB_REF_NAME, but the version is $version"; exit 1; }

  # Each registry must trust this file and the environment `release`. No token is stored.
  pypi:
    needs: release
    runs-on: ubuntu-24.04
    environment: release
    permissions: { id-token: write }
    steps:
      - uses: actions/download-artifact@v5
        with: { path: built }
      - run: mkdir dist && cp built/*/*.whl built/sources/*.tar.gz dist
      - uses: pypa/gh-action-pypi-publish@release/v1
        with: { skip-existing: true }

  npm:
    needs: release
    runs-on: ubuntu-24.04
    environment: release
    permissions: { id-token: write }
    steps:
      - uses: actions/download-artifact@v5
        with: { path: built }
      # Trusted publishing needs npm 11.5.1, which Node 24 has.
      - uses: actions/setup-node@v5
        with: { node-version: 24 }
      # The addons go first, so that nobody installs the main package without one. A second run skips what is there.
      - run: |
          for package in ./built/*/ratewell-addon-*.tgz "./built/ubuntu-24.04-gnu/ratewell-${GITHUB_REF_NAME#v}.tgz"; do
            release=$(tar -xzOf "$package" package/package.json | jq -r '.name + "@" + .version')
            npm view "$release" version >/dev/null 2>&1 || npm publish --access public "$package"
          done

  crates:
    needs: release
    runs-on: ubuntu-24.04
    environment: release
    permissions: { contents: read, id-token: write }
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install --profile minimal "$RUSTUP_TOOLCHAIN"
      - uses: rust-lang/crates-io-auth-action@v1
        id: auth
      # `sources` has built both crates already.
      - run: cargo publish --locked --no-verify --package ratewell --package ratewell-cli
        env:
          CARGO_REGISTRY_TOKEN: ${{ steps.auth.outputs.token }}
