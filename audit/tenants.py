"""Tenants as people name them: by namespaces, or by a Kubernetes label selector."""

import re
from collections.abc import Iterator

from msgspec.structs import replace

from ..store.errors import Invalid
from ..store.selectors import EVERY_NAMESPACE, Expression, Pod, Term

_KEY, _VALUE = r"[\w./-]+", r"[\w.-]*"
_CLAUSE = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_KEY})|(?P<key>{_KEY})(?:\s*(?P<sign>==?|!=)\s*(?P<value>{_VALUE})"
    r"|\s+(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]+)\))?)\s*(?:,(?!\s*\Z)|\Z)"
)


class Tenant:
    """`shop` or `shop,bank` are namespaces. Text with `=`, `!` or `(` is a selector."""

    def __init__(self, text: str) -> None:
        self._text = text
        if re.search(r"[=!(]", text):
            self._term = Term({}, tuple(_expressions(text)), (EVERY_NAMESPACE,))
        elif re.fullmatch(r"\s*[\w.-]+\s*(?:,\s*[\w.-]+\s*)*", text):
            self._term = Term(namespaces=tuple(map(str.strip, text.split(","))))
        else:
            raise _unreadable(text)

    def has(self, pod: Pod) -> bool:
        return self._term.selects(pod, pod)

    def parts(self) -> dict[str, Term]:
        """By name, each alternative that it lists, or else itself. Any one could be misspelt."""
        term = self._term
        if len(term.namespaces) > 1:
            return {name: Term(namespaces=(name,)) for name in term.namespaces}
        listed = {
            f"{one.key}={value} of {self._text}": replace(term, match_labels={one.key: value})
            for one in term.match_expressions
            if one.operator == "In" and len(one.values) > 1
            for value in one.values
        }
        return listed or {self._text: term}


def _expressions(text: str) -> Iterator[Expression]:
    position = 0
    while position < len(text):
        if not (clause := _CLAUSE.match(text, position)):
            raise _unreadable(text)
        position = clause.end()
        if clause["absent"]:
            yield Expression(clause["absent"], "DoesNotExist")
        elif test := clause["sign"] or clause["word"]:
            values = tuple(map(str.strip, (clause["values"] or clause["value"]).split(",")))
            yield Expression(clause["key"], "NotIn" if test in ("!=", "notin") else "In", values)
        else:
            yield Expression(clause["key"], "Exists")


def _unreadable(text: str) -> Invalid:
    return Invalid(
        f"{text[:60]!r} is not a tenant; write a namespace such as shop, "
        "or a label selector such as 'team=pay,tier in (web,db)'"
    )
