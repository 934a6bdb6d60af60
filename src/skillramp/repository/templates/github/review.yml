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
  SKILLRAMP_SANDBOX: "on" # a pull request's code runs in a sandbox, or not at all
  # A pull request is checked out as a merge into its base, so the first parent is that base. The
  # base in the event can be older.
  BASE: ${{ github.event.merge_group.base_sha || 'HEAD^1' }}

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
        env:
          # For a private repository: a token that can read it. Git sends it only when asked to.
          ENGINE_TOKEN: ${{ secrets.ENGINE_TOKEN }}
          GIT_CONFIG_COUNT: 1
          GIT_CONFIG_KEY_0: credential.helper
          GIT_CONFIG_VALUE_0: '!f() { echo username=token; echo "password=$ENGINE_TOKEN"; }; f'
        run: pip install "${ENGINE:?set it in .github/workflows/review.yml to git+URL@COMMIT}"
      - name: Review
        run: skillramp review --base "$BASE" --format github --summary "$GITHUB_STEP_SUMMARY"

  # This job gives a pull request's instructions to an agent that holds a key. Keep the key in the
  # environment "evals", never in the repository's secrets, and give that environment required
  # reviewers, who read the change before they approve the run. A private repository has required
  # reviewers only on GitHub Enterprise. Without them, store no key: a branch can edit this file.
  evals:
    name: evals
    needs: review
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: evals
    permissions:
      actions: read # to see whether the environment has required reviewers
      contents: read
    steps:
      - name: Look for a key, and for the reviewers who guard it
        id: key
        env:
          GH_TOKEN: ${{ github.token }}
          HAS_KEY: ${{ secrets.EVALS_ANTHROPIC_API_KEY != '' || secrets.EVALS_OPENAI_API_KEY != '' }}
        run: |
          if [ "$HAS_KEY" != true ]; then
            echo "::notice::Evals were skipped: this run has no EVALS_ANTHROPIC_API_KEY or EVALS_OPENAI_API_KEY."
            exit 0
          fi
          environment=$(gh api "repos/$GITHUB_REPOSITORY/environments/evals") || environment='{}'
          rule='any(.protection_rules[]?; .type == "required_reviewers" and (.reviewers | length) > 0)'
          if ! jq -e "$rule" <<< "$environment" > /dev/null; then
            echo "::error::Evals did not run: no required reviewers were found on the environment evals, so anyone who can push a branch could take the model's key. Add reviewers, or delete the key and run skillramp eval on your own machine."
            exit 1
          fi
          echo found=yes >> "$GITHUB_OUTPUT"
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        if: steps.key.outputs.found
        with:
          fetch-depth: 0 # a version is compared with the skill's whole history
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        if: steps.key.outputs.found
        with:
          python-version: "3.12"
      - name: Install the sandbox
        if: steps.key.outputs.found
        run: |
          sudo apt-get update -q
          sudo apt-get install -qy bubblewrap
          sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install skillramp
        if: steps.key.outputs.found
        env:
          ENGINE_TOKEN: ${{ secrets.ENGINE_TOKEN }}
          GIT_CONFIG_COUNT: 1
          GIT_CONFIG_KEY_0: credential.helper
          GIT_CONFIG_VALUE_0: '!f() { echo username=token; echo "password=$ENGINE_TOKEN"; }; f'
        run: pip install "${ENGINE:?set it in .github/workflows/review.yml to git+URL@COMMIT}"
      - uses: actions/setup-node@a0853c24544627f65ddf259abe73b1d18a591444 # v5.0.0
        if: steps.key.outputs.found
        with:
          node-version: 22
          package-manager-cache: false
      - name: Install the agents
        if: steps.key.outputs.found
        # Exact versions stand in for a lock file. This runs outside the checkout, so that the pull
        # request's .npmrc has no say.
        working-directory: ${{ runner.temp }}
        run: npm install --global @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 # zizmor: ignore[adhoc-packages]
      - name: Run the evals
        if: steps.key.outputs.found
        env:
          ANTHROPIC_API_KEY: ${{ secrets.EVALS_ANTHROPIC_API_KEY }}
          OPENAI_API_KEY: ${{ secrets.EVALS_OPENAI_API_KEY }}
        run: |
          bwrap --unshare-all --ro-bind / / true # fails if the agent's sandbox cannot start
          skillramp eval --base "$BASE" --format markdown >> "$GITHUB_STEP_SUMMARY"
