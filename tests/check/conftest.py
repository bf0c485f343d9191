import pytest
from support import TARGET


@pytest.fixture(autouse=True)
def only_on_host():
    if TARGET != "host":
        pytest.skip("a check always runs on the host")
