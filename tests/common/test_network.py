import subprocess
import sys

import pytest

from tests.rigs.programs import isolated


def test_a_second_address_on_an_interface_is_this_hosts_and_a_neighbours_is_not():
    script = """
import subprocess
from gputally.common.network import is_this_host

commands = ["link add one type veth peer two", "link set one up", "link set two up"]
commands += ["address add 192.0.2.1/24 dev one", "address add 192.0.2.2/24 dev one"]
for command in commands:
    subprocess.run(["ip", *command.split()], check=True)
print(*filter(is_this_host, ["192.0.2.1", "192.0.2.2", "192.0.2.3", "198.51.100.1", "127.0.1.1"]))
"""
    done = subprocess.run(isolated(sys.executable, "-c", script), capture_output=True, text=True, check=False)
    if "Unknown device type" in done.stderr:
        pytest.skip("this needs veth")
    assert done.stdout.split() == ["192.0.2.1", "192.0.2.2", "127.0.1.1"], done.stderr
