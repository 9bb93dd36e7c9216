import json

PLAN = """
satellites = 3
orbits = { source = "plan", contacts = [[1, 2, 10, 30], [2, 3, 200, 230], [1, 3, 900, 999]] }
"""


def test_alternative_routes_are_listed_earliest_first(flycube, tmp_path):
    (tmp_path / "plan.toml").write_text(PLAN)
    routes = json.loads(flycube.succeeds("contacts", "plan.toml", "--route", 1, 3, "--json"))
    assert [route["nodes"] for route in routes] == [[1, 2, 3], [1, 3]]
    assert 200 < routes[0]["arrival_s"] < 210 < 900 < routes[1]["arrival_s"]
