import pytest


@pytest.fixture
def dump(tmp_path):
    """For ranks that are threads, this becomes PONTE_DUMP."""
    return tmp_path / "dump"
