"""The mixed model of a phenotype on a known pathway, and its graph algebra."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
