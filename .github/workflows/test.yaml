name: Test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "0 5 1,15 * *" # no versions are locked, so a new release of a dependency can break main
  workflow_call:

permissions:
  contents: read

jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: ./run --group lint ruff check
      - run: ./run --group lint ruff format --check
      - run: ./run --group lint mypy

  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.13"]
        resolution: [highest]
        include:
          - { os: ubuntu-latest, python: "3.12", resolution: highest }
          - { os: ubuntu-latest, python: "3.12", resolution: lowest-direct }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: uv run --python ${{ matrix.python }} --resolution ${{ matrix.resolution }} --group test pytest

  newest-scanpy:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      # Squidpy holds Scanpy back, and fails on import beside a newer one.
      - run: >-
          ./run --group test --with "scanpy>=1.13" pytest -o filterwarnings=error::FutureWarning:scadroit
          -k "not squidpy" --ignore tests/test_workflows.py

  accuracy:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: ./run python benchmarks/bundled.py

  package:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: uv build
      - run: uvx twine check --strict dist/*
      - name: Run the demo from the wheel and the sdist, outside the checkout
        working-directory: ${{ runner.temp }}
        run: |
          for package in "$GITHUB_WORKSPACE"/dist/*; do
            uvx --python 3.13 --from "$package" scadroit demo
          done
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist
