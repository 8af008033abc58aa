"""Classify a column by its heading. The patterns apply to the result of `normalise_header`."""

import re

from tissuebench.datasets.tables.text import normalise_header

IDENTIFIER_PATTERN = re.compile(
    r"(cell|spot|barcode|bead|bin|gene|feature|entity|instance|object)s?(id|name|symbol|barcode)?s?"
    r"|id|names?|symbols?|identifier|obsnames?"
)
INDEX_PATTERN = re.compile(r"x?|x1|1|v1|unnamed\d*|index(level0)?|level0|idx|row(s|names?|numbers?|num|id)?|no|number")
SAMPLE_PATTERN = re.compile(r"(sample|section|slice|slide|library)(id|name)?|origident")
SPOT_PROPERTY_PATTERN = re.compile(
    r"[xyz]|(center|centre|centroid|global)[xyz]|[xyz](centroid|coord)|fov|field|(cell|nucleus)?(area|volume|size)"
    r"|labels?|annotations?|groundtruth|clusters?|celltype|class|domain|region|layer|leiden|louvain|batch|donor"
    r"|intissue|array(row|col)|n(count|feature)(rna|spatial)?|n(counts|genes)|percentmt"
)


def is_identifier_heading(heading: str) -> bool:
    """Return whether `heading` denotes identifiers of spots or genes, such as `barcode` or `gene_id`."""
    return bool(IDENTIFIER_PATTERN.fullmatch(normalise_header(heading)))


def is_index_heading(heading: str) -> bool:
    """Return whether `heading` is empty, or is a name that R, pandas or a spreadsheet gives to a table's index."""
    return bool(INDEX_PATTERN.fullmatch(normalise_header(heading)))


def is_sample_heading(heading: str) -> bool:
    """Return whether `heading` denotes names of samples or sections, such as `slice` or `orig.ident`."""
    return bool(SAMPLE_PATTERN.fullmatch(normalise_header(heading)))


def is_property_heading(heading: str) -> bool:
    """Return whether `heading` denotes metadata of a spot, such as `fov` or `label`, and therefore not a gene."""
    return bool(SPOT_PROPERTY_PATTERN.fullmatch(normalise_header(heading))) or is_sample_heading(heading)
