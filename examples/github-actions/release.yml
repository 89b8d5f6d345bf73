# Builds one bundle, and carries it to staging and then to production, each in an account of its
# own. Copy it to .github/workflows/. See docs/github-actions.md for the roles and variables.
name: release

on:
  push:
    branches: [main]

# One release at a time, so that an older build never overtakes a newer one.
concurrency: release

permissions:
  contents: read

env:
  APPLICATION: shop

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - name: Build the bundle
        run: |
          mkdir -p release
          git archive --output release/bundle.zip HEAD
      - &fetch
        uses: actions/checkout@v4
        with:
          repository: ${{ vars.BEANPOLE_REPOSITORY }}
          ref: ${{ vars.BEANPOLE_VERSION }}
          sparse-checkout: .github/actions
          path: .beanpole
      - &install
        uses: ./.beanpole/.github/actions/setup
        with:
          repository: ${{ vars.BEANPOLE_REPOSITORY }}
          version: ${{ vars.BEANPOLE_VERSION }}
          sha256: ${{ vars.BEANPOLE_SHA256 }}
      - name: Check the bundle
        run: beanpole check release/bundle.zip
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: release

  staging:
    needs: build
    environment: staging
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write
    steps: &push
      - *fetch
      - *install
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: release
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.UPLOADER_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Push the bundle, and wait for the verdict
        run: beanpole push "$APPLICATION" release/bundle.zip --label "$GITHUB_SHA" --wait

  production:
    needs: staging
    environment: production
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write
    steps: *push
