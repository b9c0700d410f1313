"""The pinned development set installs on every supported Python, and not only on the one that runs the tests."""

from importlib.metadata import distributions, metadata

from packaging.specifiers import SpecifierSet


def test_every_pin_allows_the_oldest_python(request):
    oldest = metadata("dbt-lakeflow")["Requires-Python"].removeprefix(">=")
    snapshots = (request.config.rootpath / "constraints.txt").read_text().split()
    pinned = [each for each in distributions() if f"{each.name}=={each.version}" in snapshots]
    assert pinned
    # The last patch of the oldest version, as some packages leave out its first ones.
    too_new = [
        each.name for each in pinned if f"{oldest}.99" not in SpecifierSet(each.metadata.get("Requires-Python", ""))
    ]
    assert too_new == []
