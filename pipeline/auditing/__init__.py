"""`audit`: likely label errors, near-duplicates across splits, and the unlabelled drawings most worth labelling."""
