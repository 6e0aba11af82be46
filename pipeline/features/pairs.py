"""The `pairs` feature type: hand-crafted descriptors of the next stroke's position relative to each stroke."""

from pipeline.features.geometry.feature_types import PairFeatures

FEATURE_TYPE = PairFeatures
