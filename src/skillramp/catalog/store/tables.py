"""The tables. A change here needs a migration; a test compares the two.

Times are seconds since 1970. `skill` is a `names.key`, and `token` is a token's name.
"""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    text,
)

metadata = MetaData()
_Json = JSON(none_as_null=True)

# One row. Every change of state locks it first, which puts all such changes in one order.
catalog = Table(
    "catalog",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("revision", Integer, nullable=False),
    Column("commit", Text),
    Column("committed_at", Double),
    Column("synced_at", Double),
    Column("provenance_commit", Text),  # every release up to this commit has its provenance
    Column("origin", Text),
    Column("branch", Text),
    Column("sync_error", Text),  # why the branch cannot be read now
    Column("rewritten_at", Double),  # when a force-push was last found
    Column("settings", _Json),  # the last good catalog.yaml
    Column("defaults", _Json),  # the keys of the last good rollout/defaults.yaml
    Column("plan_files", _Json),  # the path of each plan on the branch, by skill
    Column("freeze", _Json),  # a `Freeze`
    Column("token_edits", Integer, nullable=False),
    Column("secret", Text, nullable=False),  # signs the site's cookies
    Column("announced", Integer, nullable=False),  # the last audit entry that the webhook was sent
    Column("leader", Text),
    Column("lease_until", Double, nullable=False),
    Column("ticked_at", Double),  # when the controller last judged every rollout, to within seconds
)

revisions = Table(
    "revisions",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("id", Text, nullable=False),
    Column("at", Double, nullable=False),
)

# Append-only, as are `releases` and `audit`: triggers refuse an update or a delete.
archives = Table(
    "archives",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("bytes", LargeBinary, nullable=False),
)

# What the router reads of an archive beyond its listing. One that has nothing more has no row.
terms = Table(
    "terms",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("data", _Json, nullable=False),  # `Terms`
)

releases = Table(
    "releases",
    metadata,
    Column("skill", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("tier", Text, nullable=False),
    Column("digest", Text, nullable=False),
    Column("commit", Text, nullable=False),
    Column("committed_at", Double, nullable=False),
    Column("manifest", _Json, nullable=False),
)

provenance = Table(
    "provenance",
    metadata,
    Column("skill", Text, primary_key=True),
    Column("version", Text, primary_key=True),
    Column("data", _Json, nullable=False),  # a `Provenance`
)

audit = Table(
    "audit",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("at", Double, nullable=False),
    Column("actor", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("skill", Text),
    Column("version", Text),
    Column("state", Text),  # the rollout's state afterwards, where that is news
    Column("text", Text, nullable=False),
    Column("reason_code", _Json),  # a `Reason`, of which `text` is the English sentence
    Index("audit_by_skill", "skill", "id"),
)

skills = Table(
    "skills",
    metadata,
    Column("skill", Text, primary_key=True),
    Column("folder", Text, index=True),  # None: deleted from the branch
    Column("changed", Integer, nullable=False, index=True),  # the revision of `published`
    Column("published", _Json, nullable=False),  # a `SkillState`
    Column("track", _Json, nullable=False),  # a `ReleaseHistory`
    Column("rollout", Integer),  # the latest
)

# A skill's README and test cases, zipped. They may change without a new version.
notes = Table(
    "notes",
    metadata,
    Column("skill", Text, primary_key=True),
    Column("bytes", LargeBinary, nullable=False),
)

# What each skills folder of a coding agent held when it last reported.
installations = Table(
    "installations",
    metadata,
    Column("token", Text, primary_key=True),
    Column("folder", Text, primary_key=True, index=True),  # a random id, never a path
    Column("skill", Text, primary_key=True, index=True),
    Column("version", Text, nullable=False),
    Column("followed", Boolean, nullable=False),
    Column("edited", Boolean, nullable=False),
    Column("seen_at", Double, nullable=False),
    Column("used_at", Double),
)

refusals = Table(
    "refusals",
    metadata,
    Column("path", Text, primary_key=True),
    Column("message", Text, nullable=False),
)

rollouts = Table(
    "rollouts",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("skill", Text, nullable=False, index=True),
    Column("phase", Text, nullable=False, index=True),
    Column("state_at", Double, nullable=False),
    Column("watched_until", Double, index=True),  # None unless it is watched now
    Column("data", _Json, nullable=False),  # a `Rollout`
)

evidence = Table(
    "evidence",
    metadata,
    Column("rollout", Integer, primary_key=True),
    Column("session", Text, primary_key=True),
    Column("due_at", Double),  # None unless the controller has yet to judge some of it
    Column("data", Text, nullable=False),  # a `SessionEvidence`, as JSON
    # These two find the new version's worst sessions. In a row of stable they are None.
    Column("badness", Integer),
    Column("last_at", Double),
)
_new = evidence.c.badness.is_not(None)
Index(
    "evidence_by_badness",
    *evidence.c["rollout", "badness", "last_at"],
    sqlite_where=_new,
    postgresql_where=_new,
)
_due = evidence.c.due_at.is_not(None)
Index("evidence_due", evidence.c.due_at, sqlite_where=_due, postgresql_where=_due)

# The `Counts` of the rows of `evidence`.
tallies = Table(
    "tallies",
    metadata,
    Column("rollout", Integer, primary_key=True),
    Column("signal", Text, primary_key=True),
    Column("canary", Boolean, primary_key=True),
    Column("share", Integer, primary_key=True),
    Column("failed", Boolean, primary_key=True),
    Column("sessions", BigInteger, nullable=False),
    Column("bad", BigInteger, nullable=False),
    Column("total", Double, nullable=False),
)

scores = Table(
    "scores",
    metadata,
    Column("rollout", Integer, primary_key=True, autoincrement=False),
    Column("rules", Text, nullable=False),  # the plan's, by which its sessions were judged
    Column("data", Text, nullable=False),  # its `Scores`, as JSON
)

# The values that a test is still ranking against each other.
blocks = Table(
    "blocks",
    metadata,
    Column("rollout", Integer, primary_key=True),
    Column("signal", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),  # little-endian doubles
)

# What was seen in each session of a shadow. See controller/shadow.py.
shadow_findings = Table(
    "shadow_findings",
    metadata,
    Column("rollout", Integer, primary_key=True),
    Column("token", Text, primary_key=True),
    Column("session", Text, primary_key=True),  # a hash of its id
    Column(
        "kind", Text, primary_key=True
    ),  # compared, not_compared, failed, stable_failed, error_code, differs or session
    Column("path", Text, primary_key=True),  # where it differs, the code, cause or session's id
)

# Points for a rollout's chart.
readings = Table(
    "readings",
    metadata,
    Column("rollout", Integer, primary_key=True),
    Column("at", Double, primary_key=True),
    Column("data", _Json, nullable=False),  # each test's evidence
)

sessions = Table(
    "sessions",
    metadata,
    Column("token", Text, primary_key=True),
    Column("session", Text, primary_key=True),
    Column("revision", Integer, nullable=False),
    Column("seen_at", Double, nullable=False, index=True),
    Column("created_at", Double, nullable=False),
    Column("offer", _Json),  # the skills last offered, to match the next call with
)

# The writes that hosts have claimed. It holds no parameter or result.
idempotency_keys = Table(
    "idempotency_keys",
    metadata,
    Column("key", Text, primary_key=True),  # a hash of the skill's name and the key
    Column("team", Text, primary_key=True),  # "team NAME", or "token NAME" for a token without one
    Column("holder", Text, nullable=False),
    Column("checksum", Text, nullable=False),
    Column("claimed_at", Double, nullable=False, index=True),
    Column("ended", Text),  # None while the call runs, and if its host was killed
)

events = Table(
    "events",
    metadata,
    Column("token", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("at", Double, nullable=False, index=True),
    Column("type", Text, nullable=False),
    Column("session", Text, nullable=False),
    Column("skill", Text),  # of a route: the first offered
    Column("version", Text),
    Column("outcome", Text),  # of feedback: good or bad
    Column("error_code", Text),
    Column("duration_ms", Double),
    Column("detail", _Json),  # of a route: `offered`; of a call: `status`, and its `route`'s id
    Column("payload", _Json),  # only under `capture: payloads`
    Column("trace_id", Text),
    Index("events_by_skill", "skill", "at"),
    Index("events_by_session", "session", "token"),
)
# Written out, because a database uses a partial index only for a condition without parameters.
HAS_REASON = text("type = 'feedback' AND detail IS NOT NULL")
Index("events_with_reason", events.c.at, sqlite_where=HAS_REASON, postgresql_where=HAS_REASON)
ABOUT_EVERY_SKILL = text("type = 'measure' AND skill IS NULL")
Index(
    "events_about_every_skill",
    events.c.session,
    sqlite_where=ABOUT_EVERY_SKILL,
    postgresql_where=ABOUT_EVERY_SKILL,
)

# The prompts that users chose to send with a thumbs-down. They expire with the events.
shared_failures = Table(
    "shared_failures",
    metadata,
    Column("skill", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("sender", Text, nullable=False),  # a person, who outlasts their tokens, or else a token
    Column("at", Double, nullable=False),
    Column("token", Text, nullable=False),
    Column("session", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("prompt", Text, nullable=False),
    Column("reason", Text, nullable=False),
)

# Outlives `events`. ingest/daily_totals.py lists the metrics and their labels.
totals = Table(
    "totals",
    metadata,
    Column("skill", Text, primary_key=True),
    Column("day", Integer, primary_key=True),  # days since 1970, in UTC
    Column("version", Text, primary_key=True),
    Column("metric", Text, primary_key=True),
    Column("label", Text, primary_key=True),
    Column("count", BigInteger, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("role", Text, nullable=False),
    Column("teams", _Json, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("expires_at", Double),
    Column("revoked_at", Double),
    Column("last_used_at", Double),
    Column("owner", _Json),  # of a personal token: a `Person`
)

# Browsers that are signed in to the site, each with a token or as a `Person`.
sign_ins = Table(
    "sign_ins",
    metadata,
    Column("hash", Text, primary_key=True),
    Column("token_hash", Text),
    Column("person", _Json),
    Column("expires_at", Double, nullable=False),
)

# Each `skillramp login` that waits for a person's approval in the browser.
logins = Table(
    "logins",
    metadata,
    Column("device_hash", Text, primary_key=True),
    Column("user_hash", Text, nullable=False, index=True),
    Column("machine", Text, nullable=False),
    Column("address", Text, nullable=False, index=True),
    Column("started_at", Double, nullable=False),
    Column("approved_by", _Json),  # a `Person`
    Column("denied", Boolean, nullable=False),
)
