"""The `geometry` feature type: hand-crafted descriptors of each stroke and its neighbours."""

from pipeline.features.geometry.feature_types import GeometryFeatures

FEATURE_TYPE = GeometryFeatures
