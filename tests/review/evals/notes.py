"""A SKILL.md skill with evals, and a command that acts as an agent which follows it."""

FOLDER = "skills/text/write-notes"
BODY = "Put Breaking changes first.\nSign the notes with Regards.\n"
BREAKING = {"id": 1, "prompt": "Write the notes", "checks": [{"contains": "Breaking"}]}
SIGNED = {"id": 2, "prompt": "Write short notes", "checks": [{"contains": "Regards"}]}
# It answers with the instructions, so an eval passes exactly when they hold its word.
AGENT = "cat .agents/skills/*/SKILL.md 2>/dev/null; true"


class Notes:
    def __init__(self, market):
        self.market = market

    def write(self, body=BODY, evals=(BREAKING, SIGNED), front="", folder=FOLDER, **keys):
        name = folder.rpartition("/")[2]
        front = f"name: {name}\ndescription: Use when the user wants notes.\n{front}"
        self.market.write(f"{folder}/SKILL.md", f"---\n{front}---\n{body}")
        manifest = {"version": "1.0.0", "tier": "L2", "owner": "commerce"} | keys
        self.market.write(f"{folder}/skill.yaml", manifest)
        if evals is not None:
            self.market.write(f"{folder}/tests/evals.json", {"evals": list(evals)})

    def evaluate(self, *args, agent=AGENT, exit_code=0, env=None):
        """Returns the JSON report on the only skill."""
        options = ("--agent", agent) if agent else ()
        report = self.market.json("eval", *args, *options, exit_code=exit_code, env=env)
        assert report["passed"] == (exit_code == 0)
        [skill] = report["skills"]
        return skill
