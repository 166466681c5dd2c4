"""Configurations in which a token in costs 0.001 and a token out 0.002, so that the mock's reply costs 0.02."""

import os
import subprocess
from decimal import Decimal

from support.gate import ADMIN_KEY, KEY, LINEGATE, OTHER_KEY, config_for

PRICE = {"input": 1000, "output": 2000, "cached_input": 100}
REPLY_COST = Decimal("0.02")


def priced(backend, acme=None, bot=None, main=None, **more):
    tenants = {
        "acme": {"agents": {"bot": {"key": KEY} | (bot or {})}} | (acme or {}),
        "other": {"agents": {"bot": {"key": OTHER_KEY}}},
    }
    return config_for(backend, {"price": PRICE} | (main or {}), tenants=tenants, **more)


def money(gate, name, key=KEY):
    return Decimal(gate.usage(key)[name])


def statement(gate, tenant="acme"):
    return gate.admin(f"/v1/tenants/{tenant}/statement").json


def cli(gate, *arguments, status=0, key=ADMIN_KEY):
    """Runs `linegate admin`, and returns its output, or its complaint."""
    where = {"LINEGATE_ADMIN_URL": f"http://127.0.0.1:{gate.admin_port}", "LINEGATE_ADMIN_KEY": key}
    done = subprocess.run([LINEGATE, "admin", *arguments], env=os.environ | where, capture_output=True)
    assert done.returncode == status, done.stderr
    return (done.stderr if status else done.stdout).decode("utf-8-sig")
