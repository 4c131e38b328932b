name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
          cache: pip
      # PyPI's torch for Linux brings gigabytes of CUDA. The CPU build meets the same pin and pip
      # prefers it, so every environment that .ci/run makes takes this one file instead.
      - name: Fetch the CPU build of torch
        run: |
          python -m pip download torch --no-deps --constraint requirements.txt \
            --index-url https://download.pytorch.org/whl/cpu --dest "$RUNNER_TEMP/wheels"
          echo "PIP_FIND_LINKS=$RUNNER_TEMP/wheels" >> "$GITHUB_ENV"
      - run: .ci/run
