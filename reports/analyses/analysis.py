"""All analyses of one result, as tables that can be stored."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from tissuebench.datasets.subsample import METRIC_MAX_SPOTS, subsample_indices
from tissuebench.datasets.tissue import Tissue
from tissuebench.metrics.denoising import denoise_values
from tissuebench.metrics.neighbours import NEIGHBOUR_COUNT, build_neighbour_graph
from tissuebench.reports.analyses.gene_sets import compute_enrichment, read_gmt
from tissuebench.reports.analyses.graphs import compute_leiden_clusters, compute_paga_connectivities
from tissuebench.reports.analyses.markers import compute_group_means, find_markers
from tissuebench.reports.analyses.options import AnalysisOptions, parse_domain_index
from tissuebench.reports.analyses.tumour import find_normal_spots, is_tumour_name
from tissuebench.reports.analyses.umap_layout import compute_umap
from tissuebench.reports.inputs import AnalysisTables

UMAP_MAX_SPOTS = 2000
DEFAULT_DENOISED_GENE_COUNT = 6
PROFILE_MARKERS_PER_DOMAIN = 50


@dataclass(frozen=True)
class Analysis:
    """The inputs of the analyses of one result. All have a row for each of the same spots.

    Attributes:
        tissue: The values as they were read.
        log_values: The values, (spots, genes), normalised and logged if they were not, and never smoothed.
        embedding: Shape (spots, dimensions).
        domains: Domain indices, (spots,).
        labels: The annotation, with string categories. It has none if the sample is not annotated.
    """

    tissue: Tissue
    log_values: csr_array
    embedding: np.ndarray
    domains: np.ndarray
    labels: pd.Categorical

    def compute_tables(self, options: AnalysisOptions) -> AnalysisTables:
        """Run every analysis that applies.

        Args:
            options: The regions and genes to analyse.

        Returns:
            The tables. They are stored, so their names and columns must not change.

            - Always: "umap" (`u`, `v`, indexed by spot), "paga" (domains × domains), "markers" (see `find_markers`),
              "raw" and "denoised" (spots × genes), and "left_out" (`what`: each omission, with its reason).
            - With at least two markers: "profiles" (genes × domains) and "correlation" (domains × domains).
            - For two regions: "between" (their markers) and "pair" (`name`).
            - For the subclustered region: "clusters" (one column, named after it) and "cluster_markers".
            - For a tumour: "normal" (`state`: 1 if normal, 0 if not, −1 outside) and "fisher" (`high`, `low`, `p`).
            - With gene sets: "enrichment" (see `compute_enrichment`).

        Raises:
            InputError: If the file of gene sets is invalid.
        """
        omissions: list[str] = []
        graph = build_neighbour_graph(self.embedding)
        markers = self._find_group_markers(self.domains)
        tables = {
            "umap": self._compute_umap_table(),
            "paga": pd.DataFrame(compute_paga_connectivities(graph, self.domains)).rename(columns=str),
            "markers": markers,
        }
        tables |= self._compute_profiles(markers)
        compared_regions = options.between or _find_most_correlated_domains(tables.get("correlation"))
        tables |= self._compare_regions(compared_regions, omissions)
        tables |= self._subcluster_region(options.region or "domain 0", omissions)
        top_markers = markers.groupby("group").head(1).nlargest(DEFAULT_DENOISED_GENE_COUNT, "z")["gene"]
        tables |= self._denoise_genes(self._find_gene_indices(options.genes or list(top_markers), omissions), graph)
        tables |= self._analyse_tumour(options, omissions)
        if options.gene_sets:
            tables["enrichment"] = self._test_gene_sets(options.gene_sets, markers, omissions)
        return tables | {"left_out": pd.DataFrame({"what": omissions}, dtype=str)}

    def _compute_umap_table(self) -> pd.DataFrame:
        first_spot_by_domain = np.unique(self.domains, return_index=True)[1]  # each domain needs a position for PAGA
        indices = np.union1d(subsample_indices(len(self.domains), UMAP_MAX_SPOTS), first_spot_by_domain)
        return pd.DataFrame(compute_umap(self.embedding[indices]), indices, ["u", "v"])

    def _find_group_markers(self, groups: np.ndarray) -> pd.DataFrame:
        """Spots with the group −1 are excluded."""
        mask = groups >= 0
        return find_markers(self.log_values[mask], self.tissue.genes, groups[mask], self.tissue.values == "scaled")

    def _compute_profiles(self, markers: pd.DataFrame) -> AnalysisTables:
        """Return the domains' means of the top markers, z-scored over the domains, and their correlation."""
        top_markers = markers.groupby("group").head(PROFILE_MARKERS_PER_DOMAIN)["gene"].unique()
        gene_indices = pd.Index(self.tissue.genes).get_indexer(top_markers)
        if len(gene_indices) < 2:
            return {}
        unique_domains, groups = np.unique(self.domains, return_inverse=True)
        group_means = compute_group_means(self.log_values[:, gene_indices], groups)
        means = pd.DataFrame(group_means, unique_domains, self.tissue.genes[gene_indices])
        z_scores = ((means - means.mean()) / means.std()).T.rename(columns=str)
        return {"profiles": z_scores, "correlation": z_scores.corr()}

    def _compare_regions(self, regions: Sequence[str], omissions: list[str]) -> AnalysisTables:
        if not regions:
            return {}
        first_mask, second_mask = (self._get_region_mask(region, omissions) for region in regions)
        if not (first_mask.any() and second_mask.any()):
            return {}
        exclusive_masks = [first_mask & ~second_mask, second_mask & ~first_mask]
        if not all(mask.any() for mask in exclusive_masks):
            omissions.append(f"{regions[0]} against {regions[1]}, since one lies within the other")
            return {}
        markers = self._find_group_markers(np.select(exclusive_masks, [0, 1], -1))
        markers["group"] = markers["group"].map(dict(enumerate(regions))).astype(str)
        return {"between": markers, "pair": pd.DataFrame({"name": regions})}

    def _subcluster_region(self, region: str, omissions: list[str]) -> AnalysisTables:
        mask = self._get_region_mask(region, omissions)
        if not mask.any():
            return {}
        if mask.sum() <= 2 * NEIGHBOUR_COUNT:
            omissions.append(f"clusters within {region}, which is too small")
            return {}
        clusters = np.full(len(self.domains), -1)
        clusters[mask] = compute_leiden_clusters(self.embedding[mask])
        return {"clusters": pd.DataFrame({region: clusters}), "cluster_markers": self._find_group_markers(clusters)}

    def _denoise_genes(self, gene_indices: list[int], graph: csr_array) -> AnalysisTables:
        raw = pd.DataFrame(self.tissue.x[:, gene_indices].toarray(), columns=self.tissue.genes[gene_indices])
        return {"raw": raw, "denoised": pd.DataFrame(denoise_values(raw.to_numpy(), graph), columns=raw.columns)}

    def _analyse_tumour(self, options: AnalysisOptions, omissions: list[str]) -> AnalysisTables:
        tumour_mask = np.zeros(len(self.domains), dtype=bool)
        for region in options.tumour or filter(is_tumour_name, self.labels.categories):
            tumour_mask |= self._get_region_mask(region, omissions)
        if not tumour_mask.any():
            return {}
        gene_omissions = omissions if options.tumour else []  # missing genes are reported only for a requested test
        suppressor_indices = self._find_gene_indices(options.suppressors, gene_omissions)
        oncogene_indices = self._find_gene_indices(options.oncogenes, gene_omissions)
        if not (suppressor_indices and oncogene_indices):
            return {}
        tumour_values = self.log_values[tumour_mask]
        normal_mask, p_value = find_normal_spots(
            tumour_values[:, suppressor_indices].toarray(), tumour_values[:, oncogene_indices].toarray()
        )
        states = np.full(len(self.domains), -1)
        states[tumour_mask] = normal_mask
        fisher_test = {
            "high": ", ".join(self.tissue.genes[suppressor_indices]),
            "low": ", ".join(self.tissue.genes[oncogene_indices]),
            "p": p_value,
        }
        return {"normal": pd.DataFrame({"state": states}), "fisher": pd.DataFrame([fisher_test])}

    def _test_gene_sets(self, gmt_path: Path, markers: pd.DataFrame, omissions: list[str]) -> pd.DataFrame:
        enrichment = compute_enrichment(markers, self.tissue.genes, read_gmt(gmt_path))
        if enrichment.empty:
            omissions.append(
                f"enrichment, since no set of {gmt_path.name} holds a marker and three measured "
                f"genes, which are named like {str(self.tissue.genes[0])!r}"
            )
        return enrichment

    def _get_region_mask(self, region: str, omissions: list[str]) -> np.ndarray:
        if region in self.labels.categories:
            return np.asarray(self.labels == region)
        mask = self.domains == parse_domain_index(region)
        if not mask.any():
            omissions.append(f"the region {region!r}, which is neither a class nor a domain here")
        return mask

    def _find_gene_indices(self, genes: Sequence[str], omissions: list[str]) -> list[int]:
        """Match `genes` exactly if possible, and otherwise ignoring case. Duplicates are dropped."""
        index_by_name = {gene: index for index, gene in enumerate(self.tissue.genes)}
        index_by_folded_name = {gene.casefold(): index for gene, index in index_by_name.items()}
        indices = {gene: index_by_name.get(gene, index_by_folded_name.get(gene.casefold())) for gene in genes}
        if missing_genes := [gene for gene, index in indices.items() if index is None]:
            omissions.append(f"the genes that were not measured: {', '.join(missing_genes)}")
        return list(dict.fromkeys(index for index in indices.values() if index is not None))


def select_analysed_spots(spot_count: int) -> np.ndarray:
    """Return the indices of the fixed subsample that is analysed, which is also the one that the metrics use."""
    return subsample_indices(spot_count, METRIC_MAX_SPOTS)


def build_analysis(
    spots: pd.DataFrame, domains: np.ndarray, tissue: Tissue, log_values: csr_array, embedding: np.ndarray
) -> Analysis:
    """Assemble the analysis of a result.

    Args:
        spots: The spot table of the whole sample, with a column `label` if it is annotated.
        domains: The domain indices of the whole sample, (spots,).
        tissue: The tissue of the spots that `select_analysed_spots` returns.
        log_values: The log-normalised values of those spots, (analysed spots, genes).
        embedding: The embedding of those spots, (analysed spots, dimensions).

    Returns:
        The analysis of those spots.
    """
    indices = select_analysed_spots(len(spots))
    labels = spots["label"].cat.rename_categories(str).array if "label" in spots else [None] * len(spots)
    return Analysis(tissue, log_values, embedding, domains[indices], pd.Categorical(labels)[indices])


def _find_most_correlated_domains(correlation: pd.DataFrame | None) -> list[str]:
    if correlation is None:
        return []
    upper_triangle = np.where(np.tri(len(correlation), dtype=bool), -2, correlation.fillna(-1))
    pair = np.unravel_index(upper_triangle.argmax(), upper_triangle.shape)
    return [f"domain {correlation.index[index]}" for index in pair]
