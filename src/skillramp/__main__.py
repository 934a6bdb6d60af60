"""Starts the `skillramp` command."""

import sys


def main() -> None:
    arguments = sys.argv[1:]
    # A coding agent runs the hook on every prompt, and importing click would double its time.
    if arguments[:1] == ["hook"] and not {"-h", "--help"}.intersection(arguments):
        from skillramp.agent.coding_agents.hook import run_hook

        run_hook(arguments[1] if arguments[1:] else "", ".")
    else:
        from skillramp.cli.main import main as command

        command()


if __name__ == "__main__":
    main()
