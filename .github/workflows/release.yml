name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Check that the tag is the version
        run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: .ci/system-packages
      - run: packaging/build
      - run: tests/packages.sh x86_64 aarch64
      - run: cd dist && sha256sum cuready* >SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: dist
      - run: web/build target/page
      - uses: actions/upload-pages-artifact@v4
        with:
          path: target/page

  release:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: packages
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md." dist/*
        env:
          GH_TOKEN: ${{ github.token }}

  page:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      pages: write
      id-token: write
    environment: github-pages
    steps:
      - uses: actions/deploy-pages@v4
