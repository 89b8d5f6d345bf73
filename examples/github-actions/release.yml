# Builds one bundle, pushes it to staging, tests it there and answers staging's check. Production,
# in an account of its own, then promotes it from staging, so this workflow has no right there.
# Copy it to .github/workflows/. See docs/guides/git-and-ci.md for the manifests, roles and variables.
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
  STAGING: shop-staging
  # This command gets the environment's URL, and passes by exiting with 0.
  SMOKE_TEST: curl --fail --silent --show-error --retry 3 --output /dev/null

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
    steps:
      - *fetch
      - *install
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: release
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.RELEASE_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Push the bundle, and wait until it is ready for its check
        run: |
          code=0
          beanpole push "$APPLICATION" release/bundle.zip --label "$GITHUB_SHA" --wait --json >pushed.json || code=$?
          # A release that waits for a check exits with 3, and so does one at any other gate.
          if [ "$code" != 3 ] || [ "$(jq '.checks | length' pushed.json)" = 0 ]; then exit "$code"; fi
      - name: Test it, and answer
        run: |
          jq --raw-output '.checks[]? | [.environment, .check, .id, .url] | @tsv' pushed.json |
            while read -r environment check id url; do
              result=pass
              $SMOKE_TEST "$url" </dev/null || result=fail
              beanpole answer "$environment" "$check" "$result" --id "$id"
            done
      - name: Wait for the verdict
        run: beanpole wait "$STAGING"
