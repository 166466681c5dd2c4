"""Teaches a gate templates."""

from support.gate import CHAT, KEY, chat, config_for, read_reply

LESSONS = 340  # A few more than a first promotion takes.


def ask(gate, text, key=KEY, connection=None, headers=None, **more):
    """The line and the answer."""
    request = chat(text, **({"model": "auto", "temperature": 0} | more))
    if connection:
        reply = read_reply(gate.send(CHAT, request, key, connection=connection))
    else:
        reply = gate.call(CHAT, request, key=key, headers=headers)
    return reply.headers["Linegate-Line"], reply.json["choices"][0]["message"]["content"]


def key_of(tenant):
    return f"{tenant}-key-0123456789abcdef"


def learning(model, audit=1e-9, **tenants):
    settings = {
        name: {"learning": how, "agents": {"bot": {"key": KEY if name == "acme" else key_of(name)}}}
        for name, how in ({"acme": "private"} | tenants).items()
    }
    return config_for(model, tenants=settings, learner={"min_age": "0s", "audit": audit})


def listed(gate, query=""):
    """The admin API lets the learner catch up first."""
    return gate.admin(f"/v1/templates?{query}").json["templates"]


def teach(gate, wording="Where is order {}?", key=KEY, count=LESSONS, **more):
    with gate.connect() as connection:
        for number in range(1000, 1000 + count):
            ask(gate, wording.format(number), key, connection, **more)
    listed(gate)


def see_order(prompt):
    return "See /orders/" + prompt.rstrip("?").split()[-1]
