# Plans a change of the manifest or templates on its pull request, and applies it on merge. Copy it
# to .github/workflows/. See docs/guides/git-and-ci.md for the roles and variables.
name: config

on:
  pull_request:
    paths: [config/**]
  push:
    branches: [main]
    paths: [config/**]

# One apply at a time, so that an older commit never overtakes a newer one.
concurrency: config-${{ github.ref }}

permissions:
  contents: read
  id-token: write

env:
  APPLICATION: shop

jobs:
  plan:
    if: github.event_name == 'pull_request'
    # Its role reads every setting, so give this environment required reviewers.
    environment: plan
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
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
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.VIEWER_ROLE }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Plan
        shell: bash
        run: |
          beanpole plan "$APPLICATION" --file config 2>&1 |
            sed 's/^/    /' | tee -a "$GITHUB_STEP_SUMMARY"

  apply:
    if: github.event_name == 'push'
    environment: config
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - *fetch
      - *install
      - uses: aws-actions/configure-aws-credentials@v4
        with:
          role-to-assume: ${{ vars.OPERATOR_ROLE }}
          role-session-name: github-${{ github.run_id }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Apply, and wait for the verdicts
        # 3 means that it is applied, and waits for an approval, a window or the end of a freeze.
        run: |
          reason=$(git log -1 --format='%h %an: %<(80,trunc)%s')
          beanpole apply "$APPLICATION" config --wait --reason "$reason" || [ $? = 3 ]
