"""What the tests of fleets share."""

import subprocess
from decimal import Decimal

from support.gate import CHAT, KEY, LINEGATE, chat

# With the prices of `priced`, it holds a little over 0.1, and costs 0.02.
SHORT = chat(max_tokens=5)


def ask(gate, key=KEY):
    return gate.call(CHAT, SHORT, key=key).status


def fleet(command, gate, *arguments, status=0):
    """Runs `linegate fleet`, and returns its output, or its complaint."""
    done = subprocess.run([LINEGATE, "fleet", command, gate.file, *arguments], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def name_of(gate):
    return (gate.folder / "data/gate.v1").read_text()


def leases(gate):
    """The credit on lease to each gate, by name."""
    return {row.split()[0]: Decimal(row.split()[-2]) for row in fleet("status", gate).splitlines()[1:]}
