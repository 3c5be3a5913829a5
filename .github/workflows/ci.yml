name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  demo-and-tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # the tests run the last release
      - name: Let lldb start processes without asking
        if: runner.os == 'macOS'
        run: sudo DevToolsSecurity -enable
      - run: scripts/demo
      - run: scripts/test --ci
        if: ${{ !cancelled() }}
