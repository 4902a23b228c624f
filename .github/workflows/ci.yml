name: ci

on:
  push:
    branches: [main]
    tags: ["v[0-9]*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

env:
  UV_PYTHON: "3.15"

jobs:
  verification:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: pipx install uv
      - run: uv run ruff check && uv run ruff format --check
      - run: uv run mypy
      - run: uv run pytest
        if: runner.os == 'Linux'
      # Git Bash holds the restore privilege, so a deny ACL would not bind the tests.
      - run: uv run pytest; exit $LASTEXITCODE
        if: runner.os == 'Windows'
        shell: pwsh
      - run: uv run python -m tests.simulation.mutations
        if: runner.os == 'Linux'

  integration:
    # A fixed image, because the job uses its preinstalled conda.
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Install MinIO
        run: |
          "$CONDA/bin/conda" create --yes --quiet --prefix "$RUNNER_TEMP/minio" \
            --override-channels --channel conda-forge minio-server
          echo "$RUNNER_TEMP/minio/bin" >>"$GITHUB_PATH"
      - run: pipx install uv
      - run: bash .ci/with-minio uv run pytest tests/integration

  bundle:
    needs: [verification, integration]
    runs-on: windows-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - run: pipx install uv
      - name: Build the bundle
        run: |
          uv venv build/python
          uv pip install --python build/python --require-hashes --requirements bundle/requirements.txt
          build/python/Scripts/python -m PyInstaller bundle/van-agent.spec
      - run: uv run python bundle/check.py dist/van-agent; exit $LASTEXITCODE
        shell: pwsh
      - name: Check that the tag is the bundle's version
        if: github.ref_type == 'tag'
        run: |
          version=$(dist/van-agent/van-agent.exe --version | tr -d '\r')
          if [ "v${version##* }" != "$GITHUB_REF_NAME" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, but --version prints: $version"
            exit 1
          fi
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: van-agent-windows
          path: dist/van-agent
          if-no-files-found: error

  # The only job with write permission. It runs none of the project's code or dependencies.
  release:
    if: github.ref_type == 'tag'
    needs: bundle
    runs-on: ubuntu-latest
    timeout-minutes: 10
    permissions:
      actions: read
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - run: gh run download "$GITHUB_RUN_ID" --name van-agent-windows --dir van-agent
      - name: Publish the bundle and its SHA-256
        run: |
          archive=van-agent-$GITHUB_REF_NAME-windows.zip
          zip --quiet --recurse-paths "$archive" van-agent
          sha256sum "$archive" >"$archive.sha256"
          gh release create "$GITHUB_REF_NAME" "$archive" "$archive.sha256" --verify-tag --title "$GITHUB_REF_NAME" \
            --notes "The upgrade steps are in CHANGELOG.md. SHA-256: \`$(cat "$archive.sha256")\`"
