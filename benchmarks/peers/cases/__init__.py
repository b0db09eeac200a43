"""Each module lists its races in ``CASES``."""
