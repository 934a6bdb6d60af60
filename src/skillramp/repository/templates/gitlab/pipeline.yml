workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"

variables:
  # The reviewer, as git+URL@COMMIT. Jobs read this line from the target branch, so keep its form.
  ENGINE: "<engine>"
  SKILLRAMP_SANDBOX: "on" # a merge request's code runs in a sandbox, or not at all
  GIT_DEPTH: "0" # a version is compared with the skill's whole history

.skillramp: &skillramp
  image: python:3.12-trixie
  interruptible: true
  before_script: &prepare
    - BASE="refs/remotes/origin/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
    - git fetch --quiet origin "+refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME:$BASE"
    # The merge request's own ENGINE counts only while the target branch has none.
    - |
      pinned=$(git show "$BASE:.gitlab-ci.yml" | sed -n 's/^  ENGINE: *"\(.*\)".*/\1/p' || true)
      ENGINE=${pinned:-$ENGINE}
    - command -v bwrap || { apt-get update -q && apt-get install -qy bubblewrap; }
    # For a private repository, Git offers ENGINE_TOKEN if it is set. Otherwise it offers the job's
    # token, and only to this GitLab.
    - |
      GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0="credential.${CI_SERVER_URL:-}.helper"
      if [ -n "${ENGINE_TOKEN:-}" ]; then GIT_CONFIG_KEY_0=credential.helper; fi
      GIT_CONFIG_VALUE_0='!f() { echo username=gitlab-ci-token; echo "password=${ENGINE_TOKEN:-$CI_JOB_TOKEN}"; }; f'
      (
        export GIT_CONFIG_COUNT GIT_CONFIG_KEY_0 GIT_CONFIG_VALUE_0
        pip install "${ENGINE:?set it in .gitlab-ci.yml to git+URL@COMMIT}"
      )

review:
  <<: *skillramp
  timeout: 30m
  script:
    - |
      if ! git merge-base --is-ancestor "$BASE" HEAD; then
        echo "This branch lacks commits of $CI_MERGE_REQUEST_TARGET_BRANCH_NAME, which it may clash with. Rebase it." >&2
        exit 1
      fi
    - rm -f review.md gl-code-quality-report.json
    - skillramp review --base "$BASE" --format gitlab --summary review.md > gl-code-quality-report.json
  artifacts:
    when: always
    expose_as: Review summary
    paths: [review.md]
    reports:
      codequality: gl-code-quality-report.json

# This job gives a merge request's instructions to an agent that holds a key. Protect the
# environment "evals" and make it the key's scope. Whoever starts the job reads the change first.
evals:
  <<: *skillramp
  timeout: 60m
  needs: [review]
  environment: evals
  rules:
    - changes: ["skills/**/*"]
      when: manual
      allow_failure: true # with false, a merge waits for this job
  before_script:
    - |
      if [ -z "${EVALS_ANTHROPIC_API_KEY:-}${EVALS_OPENAI_API_KEY:-}" ]; then
        echo "No eval ran: this job has no EVALS_ANTHROPIC_API_KEY or EVALS_OPENAI_API_KEY." >&2
        echo "If you added one, untick its 'Protect variable', and check its environment." >&2
        exit 1
      fi
    - *prepare
  script:
    - command -v npm || { apt-get update -q && apt-get install -qy --no-install-recommends npm; }
    # Outside the checkout, so that the merge request's .npmrc has no say.
    - (cd / && npm install --global @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3)
    - rm -f evals.md
    # GitLab puts all of a project's variables in every job, so pass on only what the agent needs.
    # Add HTTPS_PROXY or ANTHROPIC_BASE_URL here if you use them.
    - |
      env -i PATH="$PATH" HOME="$HOME" LANG=C.UTF-8 SKILLRAMP_SANDBOX=on \
        ${EVALS_ANTHROPIC_API_KEY:+ANTHROPIC_API_KEY="$EVALS_ANTHROPIC_API_KEY"} \
        ${EVALS_OPENAI_API_KEY:+OPENAI_API_KEY="$EVALS_OPENAI_API_KEY"} \
        skillramp eval --base "$BASE" --format markdown > evals.md
  artifacts:
    when: always
    expose_as: Eval results
    paths: [evals.md]
