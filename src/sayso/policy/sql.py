"""The statements of an SQL text, as sqlglot reads them."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from typing import Any

import sqlglot
from sqlglot import exp

from sayso.core.errors import Unclear

DIALECTS = ("postgres", "mysql", "sqlite")
_LENGTH_LIMIT = 50_000
_STEP_LIMIT = 20_000
# Quotes and comments that end at the same place in every database, whatever its settings.
_PORTABLE = re.compile(
    r"""(?:'[^'\\]*+'|"[\w .-]*+"|`[\w .-]*+`|\[[\w ,.-]*+\]|--[ \t][^\r\n]*+(?:\r?\n|\Z)"""
    r"""|/\*\s[^*/]*+\*/|\$[0-9]++(?![\w$])|(?!--|/\*)[^'"`[\\#${}\0])*+"""
)
# MySQL runs what is in `/*! */`, a setting decides what `\'` means, and only some nest comments.
_UNSETTLED = re.compile(
    r"""/\*[mM]?[!+]|\\['"]|/\*(?:(?!\*/|/\*).)*+/\*|\0|\r(?!\n)|\{[#%{+]""", re.DOTALL
)
_EXPLAIN = re.compile(r"\A\s*EXPLAIN\s+(?:(?:ANALYZE|VERBOSE|QUERY\s+PLAN)\s+)*", re.IGNORECASE)
_CHANGES = (exp.Insert, exp.Update, exp.Delete, exp.Merge)
_CALL = re.compile(r"\w+")
_HARMLESS_FUNCTIONS = """
abs age array array_agg array_length array_to_string avg bool_and bool_or btrim cardinality cast
ceil ceiling char_length coalesce concat concat_ws convert corr count cume_dist curdate
current_database current_date current_schema current_time current_timestamp database date date_add
date_format date_part date_sub date_trunc datediff datetime day dayofweek dense_rank exists exp
extract first_value floor format from_unixtime generate_series greatest group_concat hex hour if
ifnull iif initcap instr json_agg json_array json_array_elements json_array_length
json_build_object json_each json_extract json_object jsonb_agg jsonb_array_elements
jsonb_array_length jsonb_build_object julianday lag last_value lead least left length ln locate log
lower lpad ltrim max md5 min minute mod month now nth_value ntile nullif percent_rank
percentile_cont percentile_disc pg_relation_size pg_size_pretty pg_total_relation_size position pow
power pragma_table_info printf rand random rank regexp_replace replace reverse right round
row_number rpad rtrim sign split_part sqrt stddev stddev_pop stddev_samp strftime string_agg strpos
substr substring sum time timestampdiff to_char to_date to_json to_jsonb to_timestamp total trim
trunc typeof unix_timestamp unixepoch unnest upper var_pop var_samp variance version week year
"""
_KEYWORDS = """
all and any as between by case char decimal distinct else except filter from group having in
intersect is join lateral like limit materialized not numeric offset on or order over partition row
select some then union using values varchar when where
"""
_MAY_PRECEDE_A_BRACKET = frozenset((_HARMLESS_FUNCTIONS + _KEYWORDS).split())
# The columns of `json_each` and `pragma_table_info`.
_FIELDS = ("*", "key", "value", "type", "name", "cid", "notnull", "dflt_value", "pk")

_parsing = ContextVar("sayso_parsing_sql", default=False)
# The library logs a statement that it cannot read, and that may hold a secret.
logging.getLogger("sqlglot").addFilter(lambda _: not _parsing.get())


def statements(text: str, dialect: str | None = None) -> list[dict[str, Any]]:
    """A change inside another statement, as in a `WITH`, is listed as well."""
    if len(text) > _LENGTH_LIMIT:
        raise Unclear(f"the SQL is longer than the limit of {_LENGTH_LIMIT:,} characters")
    if dialect not in (None, *DIALECTS):
        raise Unclear(f"the dialects of SQL are {', '.join(DIALECTS)}")
    if _UNSETTLED.search(text) or not (dialect or _PORTABLE.fullmatch(text)):
        raise Unclear("the SQL has a quote or comment that databases read in different ways")
    # With ANALYZE the statement runs, so it is judged as if it always did.
    text = _EXPLAIN.sub("", text)
    token = _parsing.set(True)
    try:
        for each in [dialect] if dialect else DIALECTS:
            if found := _read(text, each):
                return found
    finally:
        _parsing.reset(token)
    raise Unclear("the SQL has no statement, or one that is invalid, unusual or too large")


@cache
def _bounded(parser: Any) -> Any:
    """The parser goes back and tries again, which for thirty bare joins would take hours."""
    advance = parser._advance

    def counted(self: Any, times: int = 1) -> None:
        self.steps += 1
        if self.steps > _STEP_LIMIT:
            raise OverflowError
        advance(self, times)

    return type("Bounded", (parser,), {"steps": 0, "_advance": counted})


def _read(text: str, dialect: str) -> list[dict[str, Any]]:
    try:
        reader = sqlglot.Dialect.get_or_raise(dialect)
        tokens = reader.tokenize(text)
        parsed = _bounded(reader.parser_class)(dialect=reader).parse(tokens, text)
        trees = [tree for tree in parsed if tree and tree.key != "semicolon"]
    except Exception:  # On odd text the library raises more than its own errors.
        return []
    if any(tree.find(exp.Command) or isinstance(tree, exp.Condition | exp.Alias) for tree in trees):
        return []
    calls_only_harmless = not (
        any(_unknown_calls(tokens, trees)) or any(map(_may_call_as_field, trees))
    )
    return [
        _described(node, calls_only_harmless)
        for tree in trees
        for node in (tree, *(inner for inner in tree.find_all(*_CHANGES) if inner is not tree))
    ]


def _unknown_calls(tokens: list[Any], trees: list[Any]) -> Iterator[str]:
    """The tree renames functions, so they are read from the text: each name before a bracket."""
    aliases = {
        alias.this.meta.get("start")
        for tree in trees
        for alias in tree.find_all(exp.TableAlias)
        if alias.this and alias.columns
    }
    for before, name, after in zip([None, *tokens], tokens, tokens[1:], strict=False):
        if after.text != "(" or name.start in aliases:
            continue
        is_quoted = name.token_type.name == "IDENTIFIER"
        if is_quoted or _CALL.search(name.text):
            is_qualified = before is not None and before.text == "."
            known = _MAY_PRECEDE_A_BRACKET.issuperset(name.text.lower().split())
            if is_quoted or is_qualified or not known:
                yield name.text


def _may_call_as_field(tree: Any) -> bool:
    """To PostgreSQL, `(7).name` may be `name(7)`, and so may `n.name` if a function gives `n`."""
    if any(not isinstance(dot.expression, exp.Star) for dot in tree.find_all(exp.Dot)):
        return True
    fields = defaultdict[str, set[str]](set)
    for column in tree.find_all(exp.Column):
        fields[column.table.lower()].add(column.name.lower())
    for source in tree.find_all(exp.Table, exp.Lateral, exp.Unnest):
        if not isinstance(source.this, exp.Identifier | exp.Subquery):
            # With no alias, the rows have the name of the function.
            names = {source.alias.lower()} if source.alias else _MAY_PRECEDE_A_BRACKET
            columns = {*_FIELDS, *map(str.lower, source.alias_column_names)}
            if any(fields[name] - columns for name in fields.keys() & names):
                return True
    return False


def _described(node: Any, calls_only_harmless: bool) -> dict[str, Any]:
    while isinstance(node, exp.Subquery):
        node = node.this
    is_query = isinstance(node, exp.Query | exp.Values)
    kind = "select" if is_query else {"truncatetable": "truncate"}.get(node.key, node.key)
    acts = node.find(*_CHANGES, exp.Into, exp.Lock, exp.PropertyEQ, exp.NextValueFor)
    tables = (".".join(part.name for part in t.parts).lower() for t in node.find_all(exp.Table))
    where = node.args.get("where")
    return {
        "kind": kind,
        "tables": sorted(set(tables) - {""}),
        "has_where": bool(where and where.find(exp.Column)),
        "plain": calls_only_harmless,
        "reads": (is_query or kind in ("show", "describe")) and calls_only_harmless and not acts,
    }
