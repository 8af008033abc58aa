"""The files that summarise a run. They are written beside its report, and into it, so that it can be sent alone."""

import json
from pathlib import Path

from tissuebench.reports.inputs import RunData
from tissuebench.reports.spreadsheet import format_csv


def write_summary_files(run: RunData, directory: Path) -> None:
    """Write `results.csv`, `sections.csv` and `manifest.json` to the existing `directory`."""
    content_by_name = {
        "results.csv": format_csv(run.results),
        "sections.csv": format_csv(run.sections),
        "manifest.json": json.dumps(run.manifest, indent=2, ensure_ascii=False) + "\n",
    }
    for name, content in content_by_name.items():
        (directory / name).write_text(content, "utf-8")
