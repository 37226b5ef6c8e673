"""A whole mail, as the engine routes it. Nothing may be raised at all."""

from domain import matching, values
from tests.mail.test_digest import generated

RULES = matching.read_rules({"north": {"from": ["*@north.example"], "subject": "^Act"}})
RESULTS = b'Authentication-Results: mx.example; arc=none (a; b) x="c;d"; dmarc=fail\n'


def seeds():
    return [*generated().values(), RESULTS + generated()["pasted forward"]]


def check(data):
    routing = matching.route(data, RULES)
    assert routing.candidates == ["north"] or routing.problem
    assert not values.value_faults([vars(routing.envelope), routing.problem])
