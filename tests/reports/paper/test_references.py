import re
from pathlib import Path

import yaml

from tissuebench.datasets.catalog import entries
from tissuebench.reports.paper.references import Bibliography

REFERENCES = yaml.safe_load((Path(__file__).parents[3] / "reports/paper/references.yaml").read_bytes())


def test_every_paper_of_the_catalog_has_an_article():
    citations = {entry.citation for name in entries.summarise_datasets() for entry in entries.get_entries(name)}
    for citation in filter(re.compile(r"et al\.").search, citations):
        assert Bibliography().cite_data(citation).key in REFERENCES, citation
