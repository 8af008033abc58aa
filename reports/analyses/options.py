"""The options of the analyses, which are the flags of `tissuebench report`."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class AnalysisOptions:
    """The regions and genes to analyse. A region is the name of an annotated class, or a domain as "3" or "domain 3".

    Attributes:
        between: Two regions to compare. By default, the two most correlated domains.
        region: The region to subcluster. By default, the largest domain.
        genes: The genes to denoise. By default, the domains' top markers.
        gene_sets: A GMT file of sets to test for enrichment.
        tumour: The regions to search for normal cells. By default, the classes that are named like a tumour.
        suppressors: The genes that are high in those normal cells.
        oncogenes: The genes that are low in them.
    """

    between: tuple[str, ...] = ()
    region: str = ""
    genes: tuple[str, ...] = ()
    gene_sets: Path | None = None
    tumour: tuple[str, ...] = ()
    suppressors: tuple[str, ...] = ("TP53", "BRCA2")
    oncogenes: tuple[str, ...] = ("MYC", "NME1")

    @property
    def regions(self) -> list[str]:
        """All regions that the options name."""
        return [*self.between, *self.tumour, *([self.region] if self.region else [])]


def parse_domain_index(region: str) -> int:
    """Return the index in a `region` such as "3" or "domain 3", or −1 if it names no domain."""
    digits = region.casefold().removeprefix("domain").strip()
    return int(digits) if digits.isdecimal() else -1
