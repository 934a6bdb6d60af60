name: pages

# In the repository's settings, set the source of GitHub Pages to "GitHub Actions".
# Unless your plan offers private Pages, anyone can read the site, even of a private repository.
#
# If you run a catalog, set the repository variable SKILLRAMP_URL to its address, which the runner
# must be able to reach, and `anonymous: read` in catalog/catalog.yaml. The site then has only stable
# versions. Without it, the site has what is committed, even a version that is a canary, rolled back
# or yanked.
on:
  push:
    branches: [main]
  schedule:
    - cron: "17 * * * *" # a promotion, a rollback or a yank comes with no push
  workflow_dispatch:

permissions: {}

concurrency:
  group: pages

env:
  # skillramp, as git+URL@COMMIT.
  ENGINE: "<engine>"

jobs:
  export:
    name: export
    if: github.event_name != 'schedule' || vars.SKILLRAMP_URL != ''
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      pages: read # to learn the site's address
    steps:
      - uses: actions/checkout@08c6903cd8c0fde910a37f88322edcfb5dd907a8 # v5.0.0
        with:
          fetch-depth: 0 # releases are read from the whole history
          persist-credentials: false
      - uses: actions/setup-python@e797f83bcb11b83ae66e0230d6156d7c80228e7c # v6.0.0
        with:
          python-version: "3.12"
      - name: Install skillramp
        env:
          # For a private repository: a token that can read it. Git sends it only when asked to.
          ENGINE_TOKEN: ${{ secrets.ENGINE_TOKEN }}
          GIT_CONFIG_COUNT: 1
          GIT_CONFIG_KEY_0: credential.helper
          GIT_CONFIG_VALUE_0: '!f() { echo username=token; echo "password=$ENGINE_TOKEN"; }; f'
        run: pip install "${ENGINE:?set it in .github/workflows/pages.yml to git+URL@COMMIT}"
      - id: pages
        uses: actions/configure-pages@983d7736d9b0ae728b81ab479565c72886d7745b # v5.0.0
      - name: Export
        env:
          ADDRESS: https://${{ steps.pages.outputs.host }}${{ steps.pages.outputs.base_path }}
          SKILLRAMP_URL: ${{ vars.SKILLRAMP_URL }}
        run: skillramp export "$RUNNER_TEMP/site" --url "$ADDRESS"
      # Before you upgrade this: v4 leaves out folders that start with a dot, as both feeds do.
      - uses: actions/upload-pages-artifact@56afc609e74202658d3ffba0e8f6dda462b719fa # v3.0.1
        with:
          path: ${{ runner.temp }}/site

  deploy:
    name: deploy
    needs: export
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      pages: write # to publish
      id-token: write # to prove that this workflow built the site
    environment:
      name: github-pages
      url: ${{ steps.deploy.outputs.page_url }}
    steps:
      - id: deploy
        uses: actions/deploy-pages@d6db90164ac5ed86f2b6aed7e0febac5b3c0c03e # v4.0.5
