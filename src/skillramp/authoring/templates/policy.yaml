# A pull request is judged by this file as it stands on the base branch.
naming: action_object   # two words or more, the first or last an action | verb_first
coverage: {L2: 80, L3: 90}
evals: {agent: claude, required: []}   # for `skillramp eval`; `required: [L3]` asks L3 skills for evals

# A skill may break a rule for a time, under the key `exceptions`:
#   - {rule: naming, skill: its_name, reason: Callers move next quarter., expires: 2030-01-31}
# In place of `skill`, `skills: [one_name, another_name]` lists several.
