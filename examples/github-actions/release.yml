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
      - uses: actions/cache@v4
        id: cache
        with:
          path: release/bin
          key: beanpole-${{ runner.arch }}-${{ vars.BEANPOLE_COMMIT }}
      - name: Install beanpole
        if: steps.cache.outputs.cache-hit != 'true'
        env:
          REPOSITORY: ${{ vars.BEANPOLE_REPOSITORY }}
          COMMIT: ${{ vars.BEANPOLE_COMMIT }}
        run: cargo install --locked --git "$REPOSITORY" --rev "$COMMIT" --bin beanpole --root release
      - name: Check the bundle
        run: release/bin/beanpole check release/bundle.zip
      - uses: actions/upload-artifact@v4
        with:
          name: release
          path: release

  staging:
    needs: build
    environment: staging
    runs-on: ubuntu-latest
    permissions:
      id-token: write
    steps: &push
      - uses: actions/download-artifact@v4
        with:
          name: release
          path: release
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.UPLOADER_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Push the bundle, and wait for the verdict
        run: |
          chmod +x release/bin/beanpole
          release/bin/beanpole push "$APPLICATION" release/bundle.zip --label "$GITHUB_SHA" --wait

  production:
    needs: staging
    environment: production
    runs-on: ubuntu-latest
    permissions:
      id-token: write
    steps: *push
