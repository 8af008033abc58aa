"""Display text on how a sample was read: each decision with its evidence, and everything that was dropped."""

from collections.abc import Iterable

from anndata import AnnData

from tissuebench.datasets import keys

LEFT_OUT_SUFFIX = "left out"  # `Sample.format_summary` repeats each note whose topic ends with it


def add_note(data: AnnData, topic: str, text: str) -> None:
    """Attach a note to a reader's result. `text` is appended to any earlier note on `topic`."""
    notes = data.uns.setdefault(keys.NOTES, {})
    notes[topic] = f"{notes[topic]}; {text}" if topic in notes else text


def format_names(names: Iterable[object], max_count: int = 5) -> str:
    """List the first `max_count` names and count the others: `a, b and 3 more`."""
    texts = list(map(str, names))
    return ", ".join(texts[:max_count]) + (f" and {len(texts) - max_count:,} more" if len(texts) > max_count else "")
