"""The metrics of `results.csv`, as `column: ("module:function", summary)`. A group has one call signature."""

LABEL_METRICS = {
    "ari": ("agreement:ari", "adjusted Rand index against the annotation; ranks the methods"),
    "nmi": ("agreement:nmi", "normalised mutual information with the annotation"),
    "ami": ("agreement:ami", "mutual information with the annotation, adjusted for chance"),
    "homogeneity": ("agreement:homogeneity", "1 when each domain holds one annotated class"),
    "completeness": ("agreement:completeness", "1 when each annotated class lies in one domain"),
    "accuracy": ("agreement:accuracy", "fraction of spots whose domain is matched to their class"),
    "f1": ("agreement:f1", "mean F1 of the classes against their matched domains"),
}
SPATIAL_METRICS = {
    "pas": ("spatial:pas", "fraction of spots whose domain differs from most neighbours'; lower is smoother"),
    "chaos": ("spatial:chaos", "mean distance to the nearest spot of the same domain; lower is more compact"),
}
EMBEDDING_METRICS = {
    "silhouette": ("separation:silhouette", "mean silhouette width in the method's embedding"),
    "davies_bouldin": ("separation:davies_bouldin", "overlap of domains in the method's embedding; lower is better"),
    "calinski_harabasz": ("separation:calinski_harabasz", "ratio of between- to within-domain embedding variance"),
}
INTEGRATION_METRICS = {
    "ilisi": ("mixing:ilisi", "for --joint: diversity of sections among a spot's neighbours, from 0 to 1"),
    "batch_silhouette": ("mixing:batch_silhouette", "for --joint: overlap of the sections within classes, from 0 to 1"),
}
CUSTOM_INPUT_METRICS = {  # the exception: each has its own signature
    "spari": ("spatial_agreement:spari", "spatially aware ARI, which weighs each error by the spots' distance"),
    "boundary_accuracy": ("spatial:boundary_accuracy", "matched accuracy on the spots next to another class"),
    "gini": ("denoising:marker_gini", "class specificity of marker genes after smoothing in the embedding"),
    "trajectory": ("trajectory:order_recovery", "fraction of adjacent layers that the PAGA tree connects"),
    "coherence": (
        "common_space:coherence",
        "fraction of spatial expression variance that the domains explain; needs no labels",
    ),
    "rogue": ("purity:rogue", "purity of the domains' counts, from 0 to 1"),
}
METRICS = LABEL_METRICS | CUSTOM_INPUT_METRICS | SPATIAL_METRICS | EMBEDDING_METRICS | INTEGRATION_METRICS
