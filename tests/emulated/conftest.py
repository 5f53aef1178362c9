import pytest
from emulated_host import Host


@pytest.fixture
def emulated(fabperf):
    """Makes emulated hosts. No rule of their NICs may be broken."""
    hosts = []

    def make(*arguments, **options):
        hosts.append(Host(fabperf, *arguments, **options))
        return hosts[-1]

    yield make
    assert "".join(host.close() for host in hosts) == ""
