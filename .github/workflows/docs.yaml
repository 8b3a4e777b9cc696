name: Docs

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - run: ./run --group docs sphinx-build --fail-on-warning --fresh-env docs docs/_build/html
      - uses: actions/upload-artifact@v4
        with:
          name: docs
          path: docs/_build/html
