"""Trace the outlines of domains through the Delaunay triangulation of their spots.

An outline crosses each edge whose ends are in different domains, so every spot lies inside its own domain's polygon,
and adjacent polygons share their border. Extra points around the tissue and in its gaps close the outlines.
"""

import numpy as np
import shapely
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay, KDTree

from tissuebench.datasets.spacing import estimate_spacing

BACKGROUND = -1  # the domain of the extra points
SPACING_NEIGHBOUR_RANK = 4  # whose distance is the pitch of a square or hexagonal lattice
# The following lengths are in units of that distance.
MIN_GAP_RADIUS = 1.5  # a smaller empty area counts as tissue
BACKGROUND_RADIUS = 3
MARGIN = 0.5  # between the outermost spots and the outline
PRECISION = 1e-4  # of the vertices, at least


def trace_outlines(points: np.ndarray, domains: np.ndarray) -> dict[int, shapely.Geometry]:
    """Return a valid polygon or multipolygon for each domain, by ascending domain index. No two of them overlap.

    Args:
        points: The spots of one section, (spots, 2). Of spots with the same position, the first is used.
        domains: Domain indices, (spots,).
    """
    points, first_indices = np.unique(points, axis=0, return_index=True)
    spacing = estimate_spacing(points, SPACING_NEIGHBOUR_RANK)
    background = _place_background_points(points, spacing)
    point_domains = np.r_[domains[first_indices].astype(int), np.full(len(background), BACKGROUND)]
    points = np.vstack([points, background])
    triangles = Delaunay(points - points.mean(axis=0)).simplices
    segments = _trace_segments(points, point_domains, triangles, MARGIN * spacing)
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(segments)))

    representatives = _select_representatives(point_domains, triangles)
    face_indices, matches = shapely.STRtree(shapely.points(points[representatives])).query(faces, "contains")
    face_domains = np.full(len(faces), BACKGROUND)
    face_domains[face_indices] = point_domains[representatives[matches]]
    grid_size = 10.0 ** np.floor(np.log10(PRECISION * spacing))
    outlines = {
        int(domain): shapely.set_precision(shapely.multipolygons(faces[face_domains == domain]), grid_size)
        for domain in np.unique(face_domains[face_domains != BACKGROUND])
    }
    return {domain: shapely.orient_polygons(outline) for domain, outline in outlines.items() if not outline.is_empty}


def _place_background_points(points: np.ndarray, spacing: float) -> np.ndarray:
    """Return the nodes of a square grid that are near the tissue, but not within `MIN_GAP_RADIUS` of a spot."""
    nodes = np.rint(points / spacing) @ [1, 1j]
    steps = np.arange(-BACKGROUND_RADIUS, BACKGROUND_RADIUS + 1)
    for direction in (1, 1j):
        nodes = np.unique(nodes[:, None] + direction * steps)
    candidates = np.c_[nodes.real, nodes.imag] * spacing
    distances, _ = KDTree(points).query(candidates, distance_upper_bound=MIN_GAP_RADIUS * spacing)
    return candidates[np.isinf(distances)]


def _trace_segments(points: np.ndarray, domains: np.ndarray, triangles: np.ndarray, margin: float) -> np.ndarray:
    """Return the segments of all outlines, (segments, 2, 2). A triangle of three domains joins them at its centre."""
    triangles = triangles[np.ptp(domains[triangles], axis=1) > 0]
    # Background points have the highest indices, so an edge starts at a spot, and is the same in both its triangles.
    starts = np.minimum(triangles, np.roll(triangles, 1, axis=1))
    ends = np.maximum(triangles, np.roll(triangles, 1, axis=1))
    vectors = points[ends] - points[starts]
    fractions = np.where(domains[ends] == BACKGROUND, margin / np.linalg.norm(vectors, axis=2), 0.5)
    crossings = points[starts] + fractions[..., None] * vectors
    is_crossed = domains[starts] != domains[ends]
    is_junction = is_crossed.all(axis=1)
    centres = np.repeat(crossings[is_junction].mean(axis=1), 3, axis=0)
    junction_segments = np.stack([crossings[is_junction].reshape(-1, 2), centres], axis=1)
    return np.vstack([crossings[is_crossed & ~is_junction[:, None]].reshape(-1, 2, 2), junction_segments])


def _select_representatives(domains: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Return one point of each connected part of a domain. Each part is one face of the outlines."""
    starts = triangles.ravel()
    ends = np.roll(triangles, 1, axis=1).ravel()
    is_internal = domains[starts] == domains[ends]
    graph = coo_array((np.ones(is_internal.sum(), bool), (starts[is_internal], ends[is_internal])), [len(domains)] * 2)
    vertices = np.unique(triangles)  # Qhull omits a point that nearly coincides with another
    return vertices[np.unique(connected_components(graph, directed=False)[1][vertices], return_index=True)[1]]
