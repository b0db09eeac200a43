"""The mixed model of a phenotype on a known pathway."""
