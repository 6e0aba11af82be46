"""The feature types. A module or package here that defines `FEATURE_TYPE` is the feature type of the same name."""
