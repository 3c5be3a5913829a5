import pytest


@pytest.fixture
def folder(tmp_path):
    """For a core that is read once. pytest would keep it."""
    yield tmp_path
    (tmp_path / "core").unlink(missing_ok=True)
