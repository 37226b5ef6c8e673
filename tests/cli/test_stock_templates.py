from processors.templates import stock_templates
from tests.support.engine import ok


async def test_saving_the_stock_templates_leaves_an_edited_one_alone(deployment):
    await deployment.serve("api")
    edited, *others = stock_templates()
    ok(await deployment.api.post("/v1/templates", json=edited | {"retry": ["1m"]}))

    for word in ("saved", "unchanged"):
        printed = (await deployment.cli("apply", "--stock")).stdout
        assert printed.count(word) == len(others)
        assert "was left alone" in printed
    latest = ok(await deployment.api.get(f"/v1/templates/{edited['name']}"))
    assert (latest["version"], latest["document"]["retry"]) == (1, ["1m"])
