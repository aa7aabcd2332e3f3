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
              dnf -y module enable nodejs:20 && dnf -y install gcc make nodejs npm python3.11 python3.11-pip
              && ln -sf python3.11 /usr/bin/python3
          - libc: musl
            image: node:20-alpine
            install: apk add build-base curl linux-headers patchelf python3 && export RUSTFLAGS=-Ctarget-feature=-crt-static
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - name: Build in ${{ matrix.image }}
        env:
          IMAGE: ${{ matrix.image }}
          SCRIPT: |
            ${{ matrix.install }}
            curl --proto =https -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal --default-toolchain "$RUSTUP_TOOLCHAIN"
            . ~/.cargo/env
            python3 -m venv /tmp/venv && . /tmp/venv/bin/activate
            scripts/build-binaries.sh
        run: docker run --rm --env RUSTUP_TOOLCHAIN --volume "$PWD:/src" --workdir /src "$IMAGE" sh -ec "$SCRIPT"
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
      - run: rustup toolchain install --profile minimal "$RUSTUP_TOOLCHAIN" && scripts/build-binaries.sh
        shell: bash
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.runner }}", path: dist }
