# Prometheus rules. Scrape each node's /metrics, as the job "skillramp", with an operator's token.
groups:
  - name: skillramp
    rules:
      - alert: SkillrampDown
        expr: up{job="skillramp"} == 0
        for: 2m
        annotations:
          summary: A node or its database does not answer. Agents go on from their caches.
      - alert: SkillrampNobodyDecides
        expr: max(skillramp_leader) == 0
        for: 1m
        annotations:
          summary: No node holds the lease, so a faulty canary would stay out.
      - alert: SkillrampSyncFailing
        expr: max(skillramp_sync_failing) == 1
        for: 10m
        annotations:
          summary: The branch cannot be read. What is published stays.
      - alert: SkillrampRefusals
        expr: max(skillramp_refusals) > 0
        for: 30m
        annotations:
          summary: A skill or a plan on the branch does not load. Run `skillramp sync` to see which.
      - alert: SkillrampRolloutWaits
        expr: max by (skill) (skillramp_rollout_state{state=~"inconclusive|awaiting_approval"}) == 1
        for: 4h
        annotations:
          summary: "The rollout of {{ $labels.skill }} waits for a person."
      - alert: SkillrampWatchAlarm
        # A re-check starts within seconds and ends the alarm, so what lasts is for a person.
        expr: max by (skill, version) (skillramp_rollout_alarm) == 1
        for: 2m
        annotations:
          summary: "{{ $labels.skill }} {{ $labels.version }} does worse than the version before it, and cannot be re-checked. Run `skillramp rollout status {{ $labels.skill }}`."
      - alert: SkillrampSkillFails
        expr: |
          sum by (skill) (max without (instance) (rate(skillramp_calls_total{outcome="error"}[15m])))
            / sum by (skill) (max without (instance) (rate(skillramp_calls_total[15m]))) > 0.1
        for: 15m
        annotations:
          summary: "Calls of {{ $labels.skill }} fail. The cause may be an outage, or a version that is no longer watched."
      - alert: SkillrampWebhookBehind
        expr: max(skillramp_webhooks_waiting) > 0
        for: 15m
        annotations:
          summary: The webhook's receiver has not taken the latest changes.
