"""Makes each `.mlir` file with a RUN line a test; `support/mlir_files.py` has the rules."""

from pathlib import Path

import pytest


def pytest_collect_file(parent: pytest.Collector, file_path: Path) -> pytest.Collector | None:
    if file_path.suffix != ".mlir":
        return None
    from support.mlir_files import MlirFile

    return MlirFile.from_parent(parent, path=file_path)
