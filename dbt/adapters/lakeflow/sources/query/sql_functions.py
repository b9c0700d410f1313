"""The user's SQL functions. One whose body depends on its arguments alone is as good as a built-in one."""

import json
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from sqlglot import exp

from dbt.adapters.lakeflow.errors import SparkError
from dbt.adapters.lakeflow.sources.query.catalog import bears_on_results
from dbt.adapters.lakeflow.sources.query.hidden_inputs import has_time_strings
from dbt.adapters.lakeflow.spark.client import Spark
from dbt.adapters.lakeflow.sql.extensions.python_steps import STEP
from dbt.adapters.lakeflow.sql.functions import volatile_part
from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.parsing import NotUnderstood, parse
from dbt.adapters.lakeflow.sql.tokens import fingerprint, normalized_tokens

_OF_ITS_ARGUMENTS_ALONE = {"Type": "SCALAR", "Deterministic": "true", "Data Access": "CONTAINS SQL"}
_OF_PROPERTIES = "sqlFunction."


@dataclass
class SqlFunctions:
    spark: Spark
    builtins: Callable[[], Collection[str]]
    # By the name of each function that was found to be deterministic, a hash of its definition.
    definitions: dict[str, str] = field(default_factory=dict)

    def is_deterministic(self, name: TableName) -> bool:
        # What may change in a Python model stands beside this call.
        if str(name) in (*self.definitions, STEP):
            return True
        about = self._describe(name)
        if not about.items() >= _OF_ITS_ARGUMENTS_ALONE.items():
            return False
        # Spark calls the clock deterministic. A parameter's default may read it too.
        body, inputs = f"SELECT (\n{about['Body']}\n)", about.get("Input", "")
        if re.search(r"DEFAULT.*\(", inputs) or volatile_part(inputs, exp.Null(), self.builtins):
            return False
        try:
            tree = parse(body).tree
        except NotUnderstood:
            return False
        if tree.find(exp.Table):
            return False
        if has_time_strings(f"{inputs}\n{body}") or volatile_part(body, tree, self.builtins, self._is_nested):
            return False
        settings = [line for line in about.get("Configs", "").splitlines() if bears_on_results(line.partition("=")[0])]
        self.definitions[str(name)] = fingerprint(normalized_tokens(body), inputs.split(), about["Returns"], settings)
        return True

    def _is_nested(self, name: TableName) -> bool:
        """Do as `is_deterministic` does for a call in a body, where a bare name is of a schema that is not shown."""
        return len(name.parts) > 1 and self.is_deterministic(name)

    def _describe(self, name: TableName) -> dict[str, str]:
        try:
            rows = self.spark.execute(f"DESCRIBE FUNCTION EXTENDED {name.sql}").rows
        except SparkError:
            return {}
        self.spark.holds_functions = True
        about, key = dict[str, str](), ""
        for (row,) in rows:
            if row.startswith(" "):
                about[key] += f"\n{row.strip()}"
            else:
                key, _, value = row.partition(":")
                about[key] = value.strip()
        return _from_properties(json.loads(about["Usage"])) if about.get("Class") == _OF_PROPERTIES else about


def _from_properties(stored: Mapping[str, str]) -> dict[str, str]:
    """Describe a function as later servers do, from the properties that Spark 4.0 shows in place of that."""
    own = {key.removeprefix("sqlFunction."): value for key, value in stored.items()}
    settings = sorted(f"{key.removeprefix('sqlConfig.')}={value}" for key, value in own.items() if "sqlConfig." in key)
    return {
        "Type": "SCALAR" if own.get("isTableFunc") == "false" else "TABLE",
        "Deterministic": own.get("deterministic", "false"),
        "Data Access": "CONTAINS SQL",
        "Body": own.get("expression") or own.get("query", ""),
        "Input": own.get("inputParam", ""),
        "Returns": own.get("returnType", ""),
        "Configs": "\n".join(settings),
    }
