"""The program of `make leaderboard-docs`. It is not a command of `tissuebench`, because it needs a checkout."""

import argparse
from pathlib import Path

from tissuebench.datasets.errors import InputError
from tissuebench.harness.outputs.published_docs import write_published_docs
from tissuebench.harness.storage.run import open_run


def main() -> None:
    """Rewrite the leaderboard in the working directory, and print the paths. Invalid input has the exit status 2."""
    parser = argparse.ArgumentParser(description="Rewrite the leaderboard in README.md and docs/.")
    parser.add_argument("output_directories", nargs="+", metavar="DIR", help="runs of the suite 'standard', to merge")
    directories = parser.parse_args().output_directories
    try:
        print(*write_published_docs(list(map(open_run, directories)), Path()), sep="\n")
    except InputError as error:
        parser.exit(2, f"tissuebench: {error}\n")


if __name__ == "__main__":
    main()
