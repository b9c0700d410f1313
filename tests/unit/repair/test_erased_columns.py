"""Which edits leave a model unable to know its erased rows again."""

import pytest

from dbt.adapters.lakeflow.materializations.corrections.erasures import definition_of


@pytest.mark.parametrize(
    ("items", "name", "renames", "is_same"),
    [
        ("id, upper(item) as item", "id", [], True),
        ("id as customer, item", "customer", [("id", "customer")], True),
        ("id + 1 as id, item", "id", [], False),
        ("other as id, item", "id", [], False),
        ("other as id, item", "id", [("other", "third")], False),
    ],
)
def test_only_an_edit_of_the_named_column_changes_its_definition(items, name, renames, is_same):
    before = definition_of("select id, item from stream(s.t)", ["id"], [])
    assert (definition_of(f"select {items} from stream(s.t)", [name], renames) == before) == is_same
