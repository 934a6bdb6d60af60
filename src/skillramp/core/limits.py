"""Every limit that a user can meet. The reference's table of limits is generated from this file.

The text under a group of values is its row: what is limited | the limit | what happens beyond it.
Each `{}` stands for the group's next value. A name that ends in `_BYTES` or `_S` is shown with its
unit, as a size or a time.

Hooks and sandboxed workers load this module, so it imports nothing.
"""


# --- Skills ---

SKILL_FILES = 512
SKILL_BYTES = 16 << 20
"""A skill | {} files, and {} | It is refused."""

SKILL_NAME_CHARS = 64
"""A skill's name | {} characters | The skill is refused."""

SKILL_FILE_BYTES = 5 << 20
"""One file of a skill | {} | The skill is refused."""

DOCUMENT_BYTES = 1 << 20
DOCUMENT_DEPTH = 32
DOCUMENT_VALUES = 100_000
"""A YAML or JSON file that skillramp reads | {}, {} levels, and {} values once aliases are expanded
| It is refused."""

SCHEMA_CHARS = 100_000
"""`parameters`, or `returns`, as JSON | {} characters | The skill is refused."""

PATTERN_REPEATS = 100_000
"""Repeats that a regular expression demands, multiplied when nested | {} | Its file is refused."""

SKILL_DESCRIPTION_CHARS = 1024
"""`description` in an installed SKILL.md | {} characters | The text is cut."""

"""The file of `new --from` | {DOCUMENT_BYTES} | It is refused."""

IMPORT_CLONE_S = 600
"""The clone of `import` | {} | The command fails."""


# --- Calls ---

CALL_DATA_BYTES = 4 << 20
CALL_DATA_DEPTH = 32
"""Parameters, or a result's data, as JSON | {}, and {} levels
| `INVALID_INPUT`, or `INVALID_OUTPUT`"""

PATTERN_S = 1
"""Matching a schema's patterns, for the parameters or the result of one call | {}
| `INVALID_INPUT`, or `INVALID_OUTPUT`. An assertion fails."""

RESULT_FILES_BYTES = 32 << 20
"""Files in a result, or between steps | {} | `INVALID_OUTPUT`"""

WRITTEN_FILE_BYTES = 1 << 30
"""One file that a skill writes | {} | The write fails."""

DEFAULT_MEMORY_MB = 1024
"""A worker's memory | `memory_mb`, by default {} MiB for each process, as in review
| The call fails."""

DEFAULT_TIMEOUT_MS = 5000
"""A call's time | `timeout_ms`, by default {} | `TIMEOUT`"""

WORKER_START_S = 30
"""Loading a skill | {} | `TIMEOUT`"""

DEPENDENCY_INSTALL_S = 600
"""Installing a skill's dependencies | {} | `UNAVAILABLE`"""

WORKERS_PER_RELEASE = 64
COMPUTING_WORKERS = 8
WORKER_WAIT_S = 30
"""Calls of one release at a time | {}, of which {} compute and the others sleep or wait for a reply
| A further call waits up to {}, and is then `UNAVAILABLE`."""

IDLE_WORKERS = 32
WORKER_IDLE_S = 120
"""Idle workers | {}, for {} | They are stopped."""

CALL_NESTING = 32
"""Workflows and fallbacks inside one another | {} | The call fails."""

PRINTED_BYTES = 16 << 10
"""What a call prints | {} | The rest is not logged."""

ERROR_MESSAGE_CHARS = 2000
ERROR_CODE_CHARS = 64
"""`error_message` and `error_code` | {} and {} characters | The text is cut."""


# --- Client ---

SESSION_ID_CHARS = 256
"""A session's id | {} characters | It is refused."""

SESSIONS_IN_MEMORY = 10_000
"""Sessions in memory | {} | The one opened longest ago is forgotten."""

MCP_IDLE_S = 30 * 60
"""A pause on an MCP connection that names no conversation | {} | A new session begins."""

# Thousands of sessions are held at once, so long values such as documents are not kept.
REMEMBERED_VALUE_CHARS = 4000
"""A remembered value | {} characters | It is not remembered."""

SESSION_STATE_BYTES = 1 << 20
"""`session.state` | {} | Its longest remembered values are left out. Longer text is refused."""

SESSION_SECRETS = 200
"""Sensitive values of earlier calls that a session hides | {} | The oldest is forgotten."""

IDEMPOTENCY_KEYS = 10_000
IDEMPOTENCY_RESULTS_BYTES = 64 << 20
"""Idempotency keys | {}, with {} of results
| The oldest are dropped. A key whose result alone was dropped stays used."""

KEY_WAIT_S = 5
"""Waiting for the catalog to grant a key, and past `timeout_ms` for its call on another host | {}
| `UNAVAILABLE`, and `TIMEOUT`"""

LOADED_RELEASES = 256
"""Loaded releases | {} | The oldest is loaded again when it is needed."""

ASYNC_CALLS = 256
"""Calls of `acall` and `aanswer` at a time in one process | {} | The others wait."""

OFFERED_SKILLS = 20
"""Skills that a framework's agent is offered without routing | {}
| It gets those that fit the request, and those that it has used."""

ROUTE_REQUEST_CHARS = 20_000
"""A request to `route` | {} characters | No skill fits it."""

BODY_TERMS = 2000
"""Different words of a SKILL.md that routing reads | {} | Those that it uses least are not read."""

EMBEDDING_TOKENS = 128
"""Text that an embedding model reads | {} tokens | The rest is left out."""

TOOL_DESCRIPTION_CHARS = 1024
"""A tool's description | {} characters | The text is cut."""

REPORTED_PAYLOAD_BYTES = 16_000
"""A reported request, parameters or result | {} | Text is cut, and other data is left out."""

RECHECKED_CALLS = 20
"""Earlier calls of up to 4,000 bytes that a session checks for a new sensitive value | {}
| The catalog deletes the payloads of the others."""

RECHECKED_REQUESTS = 10
"""Earlier requests that a session checks for a new sensitive value | {}
| The oldest is forgotten."""

SPOOL_BYTES = 64 << 20
SPOOL_FILES = 10_000
"""Events that wait for the catalog | {}, or {} files | The oldest are dropped, with a warning."""

EVENTS_PATIENCE_S = 5
RETRY_AFTER_S = 300
"""Waiting in `flush` or `close` for a catalog that answers 429, and its `Retry-After` | {}, and {}
| The events are sent later."""

SESSION_WAIT_S = 2
REFRESH_WAIT_S = 5
"""Waiting for the catalog to begin a session, and to refresh | {} and {} | The cache is used."""

DEFAULT_CACHE_MB = 1024
CACHE_KEEP_S = 7 * 86400  # the longest that a session lives
"""The cache on disk | `SKILLRAMP_CACHE_MB`, by default {} MiB
| What was not used for {} may be deleted."""

SHADOW_QUEUE_CALLS = 256
SHADOW_QUEUE_BYTES = 16 << 20
"""Shadow calls that wait | {}, with {} | Further calls are not shadowed."""

SHADOW_EVENT_PATHS = 20
SHADOW_PATH_CHARS = 200
"""Differing paths in one shadow event | {}, of {} characters | The rest is left out."""


# --- Server ---

REQUEST_BODY_BYTES = 4 << 20
"""A request's body | {} | 413"""

BATCH_EVENTS = 1000
"""Events in a batch | {} | 413"""

BATCH_SESSIONS = 1000
"""Sessions in a batch | {} | 400"""

BATCH_TERMS = 500
"""Releases in a request for terms | {} | 400"""

DEFAULT_REQUESTS_A_MINUTE = 1_200_000  # more than a node can serve
"""Requests a minute at one node, for each token or anonymous address
| `--rate-limit`, by default {} | 429"""

LONG_REQUEST_MS = 5
FAIR_SHARE_PERCENT = 20
"""One caller's requests to one route that each take over {} ms of CPU, while others use the node
| {}% of its time | They wait."""

FAIR_WAIT_S = 3
FAIR_WAITERS = 64
"""That wait | {}, for {} requests at one node | 429"""

CLAIMED_KEY_S = 7 * 86400
"""A write's idempotency key | {} | It is deleted, and other processes may run the write again."""

OPERATOR_REASON_CHARS = 500
"""An operator's reason | {} characters | 400"""

MEASURES_PER_SKILL = 20
MEASURE_MAGNITUDE = 1e15
"""Measures of one skill | {} names, with values within ±{} | The event is rejected."""

RECORDED_PAYLOAD_BYTES = 64 << 10
"""A recorded request, parameters or result | {} | It is left out."""

# Redaction costs the number of values times the length of the text, so both are bounded.
REDACTED_VALUES = 200
"""Sensitive values that the server removes from a session's payloads | {}
| The payload is left out."""

OFFER_S = 300
"""The time from a route to the start of a call that it led to | {}
| The call counts as a direct one, and its record lacks the request."""

RECHECKED_RECORDS = 200
"""Earlier records of a session that it checks for a new sensitive value | {}
| The texts of older ones are deleted."""

DEFAULT_KEEP_RECORDS_S = 30 * 86400
"""The age of a record | `--keep-records`, by default {} | It is deleted. Daily totals stay."""

WORST_SESSIONS = 500
RANKED_SESSIONS = 1000
"""The worst sessions of a version | {}, ranked among the {} with the most failures, and as many
of the latest without one | The rest is not listed."""

SHARED_FAILURES = 100
"""Prompts that one sender has shared about one skill | {} | Another is refused."""

FOLDER_SILENT_S = 30 * 86400
FOLDER_FORGOTTEN_S = 365 * 86400
"""A folder of skills that does not report | {}, and {}
| `report --installed` shows only its withdrawn versions, and then learns of no later yank."""

SESSION_LIFE_S = 7 * 24 * 3600
SESSION_IDLE_S = 24 * 3600
"""A session | {}, or {} without use | Its id begins a new session."""

DATABASE_WRITERS = 4  # so that the server has threads left for reads
"""Writes at a time at one node | {} | The others wait."""

DATABASE_LOCK_S = 6  # with the waits before it, a writer has its answer within 10 seconds
"""Waiting for a database lock | {} | 503"""

DATABASE_STATEMENT_S = 30
"""One database statement | {} | 503"""

REPOSITORY_FETCH_S = 300
"""A fetch of `--repo` | {} | It is tried again."""

WEBHOOK_RETRY_S = 24 * 3600
"""Retrying a webhook | {} | That notification is dropped."""

PERSONAL_TOKENS = 20
"""Personal tokens of one person | {} | Another is refused."""

LOGIN_S = 600
"""Approving a `login` in the browser | {} | You run it again."""

WAITING_LOGINS = 50
"""Logins from one address that were started and not completed | {} | 429"""

LOGIN_CODES_A_MINUTE = 20
"""Login codes that one person tries in a minute at one node | {} | 429"""

PERSON_SIGN_IN_S = 12 * 3600  # short, since only signing in tells us that a person left a group
TOKEN_SIGN_IN_S = 7 * 86400
"""A sign-in with single sign-on, and with a token | {} and {} | You sign in again."""

COMMAND_WAIT_S = 300
"""A command's wait for the server | {} | Exit 2"""


# --- Site ---

SEARCH_CHARS = 2000
"""A search | {} characters | 400"""

SEARCH_RESULTS = 250
"""Results of a search | {} | The rest is not shown."""

TABLE_FIELDS = 500
"""Rows in the table of parameters, or of the result | {} | Inner fields are not shown."""

README_CHARS = 100_000
"""A README | {} characters | The rest is not shown."""

# The limit for a whole page, since difflib's time is worse than quadratic in the lines.
COMPARISON_LINES = 3000
"""Lines of the files in a comparison | {} | Further files are only named."""

# A forecast's work grows with the square of the steps, and with the logarithm of the deadline.
EDITOR_STEPS = 6
EDITOR_DAYS = 90
"""A plan that the editor simulates | {} steps, and {} days | Use `rollout simulate`."""

SHADOW_STATUS_PATHS = 50
"""Differing paths in a shadow run's status | {} | The rarer ones are not shown."""


# --- Review ---

TEST_S = 20
"""A case, or a pytest test | {}; for a case also the skill's `timeout_ms` | It fails."""

TEST_SUITE_S = 180
"""All of a skill's cases, or all of its pytest files | {} | They fail."""

TEST_OUTPUT_BYTES = 4 << 20
"""What a skill's pytest files print | {} | They fail."""

GENERATED_CALLS = 100
GENERATED_CALLS_S = 10
"""Calls generated from a schema | {}, within {} | No more are made."""

SHOWN_PROBLEMS = 20
SHOWN_FAILED_TESTS = 10
"""Problems shown for one file, and failed tests for one skill | {} and {}
| The rest is not shown."""

# GitHub drops a job summary over 1 MiB. Ten tables of this many bytes stay below it.
FINDINGS_TABLE_BYTES = 100_000
FINDINGS_CELL_CHARS = 1000
"""The Markdown table of findings | {}, and {} characters in a cell | The text is cut."""

FINDINGS_REPEATS = 4
"""Findings of one kind | {} | More are said once, with their count. `--json` lists each."""

EVAL_OUTPUT_BYTES = 16 << 20
"""What an agent prints in one run of an eval | {} | The verdict is `unknown`."""

CHECKS_S = 1
"""Matching the regular expressions of one answer's checks | {} | An eval's verdict is `unknown`,
and a plan's judge reports no result."""


# --- Coding agents ---

HOOK_WAIT_S = 1.25  # with the time that the hook takes to start, a session waits under two seconds
HOOK_QUIET_S = 30
"""One hook's wait for the catalog | {} | Prompts skip the catalog for {}."""

HOOK_DOWNLOAD_S = 5
"""One hook's downloads | {} | The next prompt continues them."""

HOOK_INPUT_BYTES = 32 << 20
"""The JSON that an agent gives a hook | {} | It is ignored."""

JUDGE_RUNS_A_DAY = 20
JUDGE_S = 180
"""One user's agent as the judge of plans' expectations | {} runs a day, of {} each
| There is no result, and the rollout's status counts that."""

HOOK_WAITING_EVENTS = 2000
"""Events of one folder that wait for the catalog | {} | The oldest are dropped."""

FOLDER_SKILLS = 2000
"""Followed skills in one folder, and locked ones | {} of each | The catalog refuses the request."""

FEEDBACK_REASON_CHARS = 1000
"""The reason of `feedback` | {} characters | It is refused."""

SHARED_PROMPT_CHARS = 20_000
KEPT_PROMPT_S = 24 * 3600
"""A prompt for `feedback --share` | {} characters, and {} unless the agent's transcript has it
| It cannot be shared."""

FOLDER_DESCRIPTION_CHARS = 10_000
"""The descriptions of all skills in one folder | {} characters | `install` warns."""
