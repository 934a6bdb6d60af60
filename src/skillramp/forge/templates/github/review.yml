name: review

# No `paths` filter: a required check that is skipped stays pending for ever.
on:
  pull_request:
  merge_group:

permissions: {}

concurrency:
  group: review-${{ github.ref }}
  cancel-in-progress: true

env:
  # The reviewer, as git+URL@COMMIT. It is never the pull request's own copy.
  ENGINE: "<engine>"
  BASE: ${{ github.event.pull_request.base.sha || github.event.merge_group.base_sha }}

jobs:
  review:
    name: review
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          fetch-depth: 0 # a version is compared with the skill's whole history
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.12"
      - name: Install the sandbox
        run: |
          sudo apt-get update -q
          sudo apt-get install -qy bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install skillramp
        run: pip install "${ENGINE:?set it in .github/workflows/review.yml to git+URL@COMMIT}"
      - name: Review
        run: skillramp review --base "$BASE" --format github
      - name: Summarise
        if: ${{ !cancelled() }}
        # Exit 1 is a failed check, which the step above has reported.
        run: skillramp review --base "$BASE" --format markdown >> "$GITHUB_STEP_SUMMARY" || test $? = 1
