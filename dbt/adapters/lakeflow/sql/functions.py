"""What the adapter must know about Spark's functions."""

from collections.abc import Callable, Collection, Iterator

from sqlglot import exp

from dbt.adapters.lakeflow.sql.names import TableName
from dbt.adapters.lakeflow.sql.parsing import function_name
from dbt.adapters.lakeflow.sql.tokens import tokenize, word, word_at

_AGGREGATES = frozenset(
    """any any_value approx_count_distinct approx_percentile approx_top_k approx_top_k_accumulate
    approx_top_k_combine avg bit_and bit_or bit_xor bool_and bool_or collect_list collect_set corr count
    count_if count_min_sketch covar_pop covar_samp every first first_value histogram_numeric kurtosis last
    last_value listagg max max_by mean measure median min min_by mode percentile percentile_approx
    percentile_cont percentile_disc regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx
    regr_sxy regr_syy skewness some std stddev stddev_pop stddev_samp sum try_avg try_sum var_pop var_samp
    variance vector_avg vector_sum array_agg bitmap_and_agg bitmap_construct_agg bitmap_or_agg hll_sketch_agg
    hll_union_agg kll_merge_agg_bigint kll_merge_agg_double kll_merge_agg_float kll_sketch_agg_bigint
    kll_sketch_agg_double kll_sketch_agg_float schema_of_variant_agg string_agg theta_intersection_agg
    theta_sketch_agg theta_union_agg tuple_intersection_agg_double tuple_intersection_agg_integer
    tuple_sketch_agg_double tuple_sketch_agg_integer tuple_union_agg_double tuple_union_agg_integer""".split()  # noqa: SIM905
)
# Their result depends on the order in which rows arrive, or on which of several equal ones is picked.
_ARBITRARY = frozenset(
    """any_value approx_percentile approx_top_k array_agg collect_list collect_set first first_value histogram_numeric
    last last_value listagg max_by min_by mode percentile_approx string_agg""".split()  # noqa: SIM905
)
_GENERATORS = ("explode", "posexplode", "inline", "stack", "json_tuple", "variant_explode", "window")
# These work without brackets too.
_VOLATILE_WORDS = frozenset(
    {"current_date", "current_time", "current_timestamp", "current_user", "localtimestamp", "session_user"}
)
_VOLATILE_CALLS = frozenset(
    """aes_encrypt curdate current_catalog current_database current_path current_schema identifier
    input_file_block_length input_file_block_start input_file_name java_method monotonically_increasing_id now
    rand randn random randstr reflect shuffle spark_partition_id try_reflect uniform user uuid
    version""".split()  # noqa: SIM905
)
# Spark's grammar has these, and its list of functions does not.
_UNLISTED = ("timestampadd", "timestampdiff", "timediff")


def is_aggregate_name(name: str) -> bool:
    """Return whether this is one of Spark's own aggregates. A user's aggregate is known by its FILTER clause."""
    return name in _AGGREGATES


def is_arbitrary(call: exp.Expr) -> bool:
    """Return whether a call's result depends on the order of rows, or on which of several equal ones is picked."""
    return function_name(call) in _ARBITRARY


def counts_rows(star: exp.Star) -> bool:
    """Return whether it is the `*` of count(*). Beside another argument, it stands for every column."""
    return star.parent is not None and function_name(star.parent) == "count" and not star.parent.expressions[1:]


def is_generator(call: exp.Expr) -> bool:
    """Return whether a call makes several rows or columns of one."""
    return function_name(call).removesuffix("_outer") in _GENERATORS


def aggregate_calls(expression: exp.Expr) -> list[exp.Expr]:
    """Return the aggregate calls that belong to this expression's own SELECT, each with its FILTER and the like."""
    calls = []
    for node in expression.walk(bfs=False, prune=lambda n: isinstance(n, exp.Query) and n is not expression):
        is_qualified = isinstance(node.parent, exp.Dot) and node.arg_key != "this"
        is_filtered = isinstance(node.parent, exp.Filter) and node.arg_key == "this"
        if (is_aggregate_name(function_name(node)) and not is_qualified) or (is_filtered and _is_call(node)):
            while node.arg_key == "this" and isinstance(
                node.parent, exp.Filter | exp.WithinGroup | exp.IgnoreNulls | exp.RespectNulls
            ):
                node = node.parent
            if not (isinstance(node.parent, exp.Window) and node.arg_key == "this"):
                calls.append(node)
    return calls


def _is_call(node: exp.Expr) -> bool:
    return isinstance(node.expression if isinstance(node, exp.Dot) else node, exp.Func)


def volatile_part(
    sql: str,
    tree: exp.Expr,
    builtins: Callable[[], Collection[str]],
    is_deterministic: Callable[[TableName], bool] | None = None,
) -> str | None:
    """Name a construct that may give another result from the same tables, as a user's function may unless known."""
    tokens = tokenize(sql)
    for index, token in enumerate(tokens):
        name, called = word(token), word_at(tokens, index + 1) == "("
        if name in _VOLATILE_WORDS or (called and name in _VOLATILE_CALLS):
            return f"{name}()"
        if name == "unix_timestamp" and word_at(tokens, index + 2) == ")":
            return "unix_timestamp()"
        if name == "tablesample":
            return "TABLESAMPLE"
    unknown = (name for name in user_functions(tree, builtins) if not (is_deterministic and is_deterministic(name)))
    return next((f"the function {name.name}()" for name in unknown), None)


def user_functions(tree: exp.Expr, builtins: Callable[[], Collection[str]]) -> Iterator[TableName]:
    """Yield the name of each call that is not of one of Spark's own functions."""
    for call in tree.find_all(exp.Anonymous):
        name = function_name(call)
        if isinstance(call.parent, exp.Dot) and call.arg_key != "this":
            schema = (part.name for part in call.parent.this.walk(bfs=False) if isinstance(part, exp.Identifier))
            yield TableName.of(*schema, name)
        elif not (name in _AGGREGATES or name in _UNLISTED or name in builtins()):
            yield TableName.of(name)
