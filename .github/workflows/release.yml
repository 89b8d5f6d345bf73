# Publishes a release for a tag. See docs/dev/releasing.md.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  functions:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - &python
        uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - &rust
        run: rustup default stable && rustup update stable
      - run: pip install --constraint .ci/requirements.txt cargo-lambda
      - run: python infra/release.py --tag "$GITHUB_REF_NAME" --only functions
      - uses: actions/upload-artifact@v4
        with:
          name: functions
          path: target/functions
      - uses: actions/upload-artifact@v4
        with:
          name: dist-stack
          path: target/dist

  archive:
    needs: functions
    strategy:
      matrix:
        include:
          - {os: ubuntu-latest, target: x86_64-unknown-linux-musl}
          - {os: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
          - {os: macos-15-intel, target: x86_64-apple-darwin}
          - {os: macos-latest, target: aarch64-apple-darwin}
          - {os: windows-latest, target: x86_64-pc-windows-msvc}
    runs-on: ${{ matrix.os }}
    env:
      TARGET: ${{ matrix.target }}
      # Windows has no assembler for the TLS library.
      AWS_LC_SYS_PREBUILT_NASM: "1"
    steps:
      - uses: actions/checkout@v4
      - *python
      - *rust
      - if: runner.os == 'Linux'
        run: pip install --constraint .ci/requirements.txt cargo-zigbuild
      - uses: actions/download-artifact@v4
        with:
          name: functions
          path: target/functions
      - run: python infra/release.py --only archive --target "$TARGET"
      - run: '"target/$TARGET/release/beanpole" demo'
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.target }}
          path: target/dist

  publish:
    needs: archive
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - *python
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: target/dist
      - run: python infra/release.py --only checksums
      - env:
          GH_TOKEN: ${{ github.token }}
        run: |
          notes="docs/operate/upgrade.md says what changed. SHA-256: $(cd target/dist && sha256sum SHA256SUMS)"
          gh release create "$GITHUB_REF_NAME" --verify-tag --notes "$notes" target/dist/*
