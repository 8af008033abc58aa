"""The references of the methods and the data that a run used."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from tissuebench.reports.latex import escape_latex

BIBTEX_FIELDS = ("author", "title", "journal", "year", "volume", "pages", "doi")


@dataclass(frozen=True)
class Reference:
    """A cited work.

    Attributes:
        key: Its BibTeX key.
        label: Its citation in plain text, such as "Singhal et al. 2024".
        bibtex: Its BibTeX entry.
    """

    key: str
    label: str
    bibtex: str


class Bibliography:
    """Collects the works that a text cites.

    Attributes:
        references: The works, by their key in `references.yaml` or else by their citation.
    """

    def __init__(self) -> None:
        self.references: dict[str, Reference] = {}

    def cite_article(self, key: str) -> Reference:
        """Cite the article `key` of `references.yaml`."""
        fields = _load_articles()[key]
        surnames = [author.partition(",")[0] for author in fields["author"].split(" and ")]
        has_few_authors = len(surnames) <= 2 and "others" not in surnames
        label = f"{' and '.join(surnames) if has_few_authors else f'{surnames[0]} et al.'} {fields['year']}"
        texts = {name: str(fields[name]) for name in BIBTEX_FIELDS if name in fields}
        texts["title"] = f"{{{escape_latex(texts['title'])}}}"  # the braces preserve its capitals
        return self.references.setdefault(key, Reference(key, label, _format_entry("article", key, texts)))

    def cite_method(self, name: str, citation: str) -> Reference | None:
        """Cite a built-in method by its `name`, and any other by its `citation`, if it has one."""
        for key, fields in _load_articles().items():
            if name in fields.get("methods", ()):
                return self.cite_article(key)
        return self._cite_text(citation) if citation else None

    def cite_data(self, citation: str) -> Reference:
        """Cite a data set by its `citation` in the catalog."""
        for key, fields in _load_articles().items():
            if "data" in fields and citation.startswith(fields["data"]):
                return self.cite_article(key)
        return self._cite_text(citation)

    def format_bibtex(self) -> str:
        """Return the content of a `.bib` file."""
        return "\n".join(reference.bibtex for reference in self.references.values())

    def _cite_text(self, citation: str) -> Reference:
        key = f"source{len(self.references) + 1}"
        # BibTeX counts escaped braces too.
        note = escape_latex(citation).replace(r"\{", r"\textbraceleft{}").replace(r"\}", r"\textbraceright{}")
        bibtex = _format_entry("misc", key, {"key": key, "note": note})
        return self.references.setdefault(citation, Reference(key, citation, bibtex))


@cache
def _load_articles() -> dict[str, dict[str, Any]]:
    return yaml.safe_load((Path(__file__).parent / "references.yaml").read_bytes())


def _format_entry(entry_type: str, key: str, fields: dict[str, str]) -> str:
    return f"@{entry_type}{{{key},\n" + "".join(f"  {name} = {{{text}}},\n" for name, text in fields.items()) + "}\n"
