name: Agreement with R

on:
  pull_request:
    paths: ["src/scadroit/_methods/**", "src/scadroit/_reference/**", benchmarks/bisque.R, benchmarks/r_agreement.py]
  schedule:
    - cron: "0 5 1 * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  bisque:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: astral-sh/setup-uv@v7
      - uses: r-lib/actions/setup-r@v2
        with:
          use-public-rspm: true
      - uses: r-lib/actions/setup-r-dependencies@v2
        with:
          packages: bioc::Biobase, BisqueRNA@1.0.5
      - run: ./run python benchmarks/r_agreement.py bundled
