"""The sections of a sample's page that analyse the domains of one result."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from tissuebench.reports.analyses.analysis import select_analysed_spots
from tissuebench.reports.figures import domain_charts
from tissuebench.reports.figures.grids import plot_heat_map
from tissuebench.reports.figures.maps import UNLABELLED_COLOUR, MapImage, MapRenderer, build_legend, decode_image
from tissuebench.reports.html.components import Chart, PageSection, Table
from tissuebench.reports.html.sample_page import SamplePage, list_result_details
from tissuebench.reports.inputs import AnalysisTables
from tissuebench.reports.table_formats import MISSING_CELL, format_numbers

P_VALUE_CAVEAT = "The p-values are exploratory: the groups were formed from the same data, which makes them too small."
NO_MARKERS_TEXT = "No markers: no gene is significantly higher here."
LISTED_MARKER_COUNT = 8  # for each group
LISTED_GENE_SET_COUNT = 3  # for each domain
HEAT_MAP_GENE_COUNT = 36  # a target for all domains together


class DomainSections:
    """Builds the sections about one result.

    Args:
        page: The sample's page.
        row: The result's row of `results.csv`.
    """

    def __init__(self, page: SamplePage, row: pd.Series) -> None:
        self._page = page
        self._row = row
        self._spots = page.sample.spots
        self._domains = page.sample.results[row["result_id"]].domains
        self._colour_indices = page.match_colours(self._domains)
        self._domain_names = page.list_domain_names(row)
        self._legend = build_legend(self._domain_names, self._colour_indices)
        self._analysed_indices = select_analysed_spots(len(self._spots))
        self._is_subsampled = len(self._analysed_indices) < len(self._spots)
        self._analysis_renderer = (
            MapRenderer(self._spots.iloc[self._analysed_indices]) if self._is_subsampled else page.renderer
        )

    def iter_sections(self, tables: AnalysisTables) -> Iterator[PageSection]:
        """Yield an overview, which needs only the domains, and then a section for each analysis in `tables`."""
        overview = self._build_overview_section()
        if not tables:
            yield overview
            return
        overview.charts += self._iter_embedding_charts(tables["umap"], tables["paga"])
        yield overview
        yield self._build_marker_section(tables)
        if "between" in tables:
            first_region, second_region = regions = list(tables["pair"]["name"])
            table = self._write_marker_table("between", tables["between"], "Higher in", regions)
            yield PageSection(title=f"Between {first_region} and {second_region}", tables=[table])
        if "gene_maps" in tables and not tables["gene_maps"].empty:
            yield self._build_denoising_section(tables["gene_maps"])
        if "clusters" in tables:
            yield self._build_subcluster_section(tables["clusters"], tables["cluster_markers"])
        if "normal" in tables:
            yield self._build_tumour_section(tables["normal"]["state"].to_numpy(), tables["fisher"].iloc[0])
        if "enrichment" in tables and not tables["enrichment"].empty:
            yield self._build_enrichment_section(self._name_groups(tables["enrichment"]))

    def _build_overview_section(self) -> PageSection:
        entry = self._row["entry"]
        note = (
            f"{self._row['k_found']} domains, from the seed nearest the mean. They are numbered as in domains.parquet"
        )
        note += ", with their most frequent annotated class in brackets." if self._page.renderer.class_names else "."
        if self._is_subsampled:
            note += f" The analyses use a fixed sample of {len(self._analysed_indices):,} spots."
        section = PageSection(title=f"The domains of {entry}", heading_level=2, note=note, legend=self._legend)
        pixels = self._page.renderer.draw_categories(self._colour_indices[self._domains])
        section.maps = [MapImage(entry, pixels, list_result_details(self._row))]
        if "z" in self._spots and self._spots["z"].nunique() > 1:
            figure = domain_charts.plot_volume(self._spots, self._domains, self._legend)
            section.charts.append(self._write_chart("3d", figure, "In three dimensions. The axes differ in scale."))
        if self._page.has_several_sections:
            fractions = pd.crosstab(self._spots["section"], self._domains, normalize="index")
            fractions = fractions.set_axis(self._domain_names, axis=1)
            figure = domain_charts.plot_composition(fractions, self._legend)
            section.charts.append(self._write_chart("composition", figure, "The composition of each section."))
            values = fractions.rename_axis("Section").reset_index()
            cells = values.assign(**{name: format_numbers(values[name], ".1%") for name in self._domain_names})
            section.tables = [self._write_table("composition", cells, values, collapsed_title="Composition")]
        return section

    def _iter_embedding_charts(self, umap: pd.DataFrame, paga: pd.DataFrame) -> Iterator[Chart]:
        spot_indices = self._analysed_indices[umap.index]
        points = umap.assign(domain=self._domains[spot_indices])
        caption = "UMAP of a sample of the spots" if len(points) < len(self._domains) else "UMAP"
        caption += ", and PAGA, whose maximum spanning tree is dark."
        if pd.isna(self._row["silhouette"]):
            caption += " The method has no embedding, so the space of the coherence score is used."
        yield self._write_chart(
            "umap", domain_charts.plot_umap_and_paga(points, paga.to_numpy(), self._legend), caption
        )
        if self._page.has_several_sections:
            figure = domain_charts.plot_umap_by_section(points, self._spots["section"].iloc[spot_indices])
            yield self._write_chart("batches", figure, "Sections that were integrated well overlap.")

    def _build_marker_section(self, tables: AnalysisTables) -> PageSection:
        markers = tables["markers"]
        note = "Wilcoxon's test of each domain against the rest, on unsmoothed values, at a false discovery rate of 1%."
        table = self._write_marker_table("markers", self._name_groups(markers), "Domain", self._domain_names)
        section = PageSection(title="Marker genes", note=note, tables=[table])
        if "profiles" in tables:
            name_by_column = {str(domain): name for domain, name in enumerate(self._domain_names)}
            genes_per_domain = np.clip(HEAT_MAP_GENE_COUNT // len(self._domain_names), 1, 4)
            top_genes = markers.groupby("group").head(genes_per_domain)["gene"].unique()
            profiles = tables["profiles"].loc[top_genes].rename(columns=name_by_column).T
            figure = plot_heat_map(profiles, "z-score", cmap="vlag", center=0)
            section.charts.append(self._write_chart("markers", figure, "The mean of the top markers in each domain."))
            correlation = tables["correlation"].rename(index=name_by_column)
            figure = plot_heat_map(correlation, "Pearson's r", cmap="vlag", vmin=-1, vmax=1)
            caption = "Correlation between domains, over the markers."
            section.charts.append(self._write_chart("correlation", figure, caption))
        return section

    def _build_denoising_section(self, gene_maps: pd.DataFrame) -> PageSection:
        maps = [MapImage(row.gene, decode_image(row.png), (row.kind,)) for row in gene_maps.itertuples()]
        note = (
            "A denoised value is the mean over a spot's 15 nearest neighbours in the embedding, as in stMVC. "
            "Each colour bar runs from the map's lowest value to its 99.5th percentile."
        )
        return self._page.build_map_section("Raw and denoised", "denoised", maps, {}, note)

    def _build_subcluster_section(self, cluster_table: pd.DataFrame, markers: pd.DataFrame) -> PageSection:
        (region,) = cluster_table.columns
        clusters = cluster_table[region].to_numpy()
        cluster_indices = range(clusters.max() + 1)
        return PageSection(
            title=f"Clusters within {region}",
            note="Leiden clusters of the region's embedding. Even a uniform region splits, so check for markers.",
            legend=build_legend([f"cluster {cluster}" for cluster in cluster_indices]) | {"outside": UNLABELLED_COLOUR},
            maps=[MapImage(region, self._analysis_renderer.draw_categories(clusters))],
            tables=[self._write_marker_table("clusters", markers, "Cluster", cluster_indices)],
        )

    def _build_tumour_section(self, states: np.ndarray, fisher_test: pd.Series) -> PageSection:
        if fisher_test["p"] <= 0.05:
            interpretation = "finds an association between the two sets, so stMVC's rule calls no spots normal"
        else:
            interpretation = "finds no association between the two sets, so stMVC would call these spots normal"
        note = (
            f"{(states == 1).sum():,} of {(states >= 0).sum():,} tumour spots are high in {fisher_test['high']} and "
            f"low in {fisher_test['low']}. Fisher's exact test (p = {fisher_test['p']:.2g}, exploratory) "
            f"{interpretation}. Finding no association is weak evidence that there is none."
        )
        legend = build_legend(["other tumour spots", "high suppressors, low oncogenes"])
        return PageSection(
            title="Normal cells in the tumour",
            note=note,
            legend=legend | {"outside": UNLABELLED_COLOUR},
            maps=[MapImage("Tumour", self._analysis_renderer.draw_categories(states))],
        )

    def _build_enrichment_section(self, enrichment: pd.DataFrame) -> PageSection:
        top_sets = enrichment.groupby("group", sort=False).head(LISTED_GENE_SET_COUNT)
        cells = top_sets[["group", "set"]].set_axis(["Domain", "Gene set"], axis=1)
        cells["Markers in it"] = top_sets["hits"].astype(str)
        cells["Measured"] = top_sets["size"].astype(str)
        cells["FDR"] = format_numbers(top_sets["fdr"], ".2g")
        note = f"Each domain's three best sets, by the hypergeometric test against the measured genes. {P_VALUE_CAVEAT}"
        return PageSection(title="Enrichment", tables=[self._write_table("sets", cells, enrichment, note=note)])

    def _write_marker_table(
        self, file_prefix: str, markers: pd.DataFrame, group_heading: str, groups: Sequence[str | int]
    ) -> Table:
        """Write a row for each of `groups`, whether or not it has `markers`."""
        rows = []
        for group in groups:
            top_markers = markers[markers["group"] == group].head(LISTED_MARKER_COUNT)
            if top_markers.empty:
                rows.append([str(group), NO_MARKERS_TEXT, MISSING_CELL])
            else:
                rows.append([str(group), ", ".join(top_markers["gene"]), f"{top_markers['fdr'].max():.0e}"])
        cells = pd.DataFrame(rows, columns=[group_heading, "Best markers", "Their highest FDR"])
        note = f"The CSV holds up to 200 markers for each group, with their fold changes. {P_VALUE_CAVEAT}"
        values = markers.rename(columns={"p": "exploratory_p", "fdr": "exploratory_fdr"})
        return self._write_table(file_prefix, cells, values, note=note)

    def _name_groups(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(group=[self._domain_names[domain] for domain in table["group"]])

    def _write_table(self, file_prefix: str, cells: pd.DataFrame, values: pd.DataFrame, **texts: str) -> Table:
        return self._page.assets.write_table(f"{file_prefix} {self._page.sample.name}", cells, values, **texts)

    def _write_chart(self, file_prefix: str, figure: Figure, caption: str) -> Chart:
        return self._page.assets.write_chart(f"{file_prefix} {self._page.sample.name}", figure, caption)
