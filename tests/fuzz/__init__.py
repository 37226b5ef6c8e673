"""Fuzz targets. Each module has `seeds() -> list[bytes]`, and `check(data)`, which raises for any
outcome but a result or one of the product's own refusals."""

import pkgutil

TARGETS = [m.name for m in pkgutil.iter_modules(__path__) if not m.name.startswith(("_", "test_"))]
