"""The store as a caller reaches it. A graph's own store asks no handler."""

import logging
from collections.abc import Callable, Iterable
from functools import cache
from itertools import groupby
from operator import itemgetter

from langgraph.store.base import (
    BaseStore,
    GetOp,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchOp,
)

from stepwell.runs.access.gate import Gate, Permit, Who
from stepwell.runs.access.rules import Action
from stepwell.runs.records import Json


class GatedStore(BaseStore):
    def __init__(self, gate: Gate, who: Who, store_of: Callable[[str], BaseStore]) -> None:
        self._gate = gate
        self._who = who
        self._store_of = store_of
        # The base class reads these to fill in an operation. They are the same for every owner.
        usual = store_of("")
        self.supports_ttl, self.ttl_config = usual.supports_ttl, usual.ttl_config

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        raise NotImplementedError("Handlers are async: use the store's async methods.")

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        allowed = [await self.allow(op) for op in ops]
        results: list[Result] = []
        # Puts that stay together share a commit, and a call to the embedder.
        for owner, some in groupby(allowed, itemgetter(0)):
            results += await self._store_of(owner).abatch(op for _, op in some)
        return results

    async def _ask(self, action: Action, **value: object) -> Permit:
        permit = await self._gate.permit(self._who, "store", action, **value)
        if permit.filter.parts:
            _warn_of_filters()
        return permit

    async def allow(self, op: Op) -> tuple[str, Op]:
        """The owner to ask, and the operation as the handler left it."""
        if isinstance(op, ListNamespacesOp):
            return await self._allow_listing(op)
        if isinstance(op, SearchOp):
            asked = {name: getattr(op, name) for name in ("filter", "limit", "offset", "query")}
            permit = await self._ask("search", namespace=op.namespace_prefix, **asked)
            left: Json = {name: permit.value.get(name) for name in asked}
            return permit.owner, op._replace(namespace_prefix=_namespace(permit), **left)
        action: Action = "get" if isinstance(op, GetOp) else "delete"
        names = ["key"]
        if isinstance(op, PutOp) and op.value is not None:
            action, names = "put", ["key", "value", "index"]
        asked = {name: getattr(op, name) for name in names}
        permit = await self._ask(action, namespace=op.namespace, **asked)
        left = {name: permit.value.get(name) for name in asked}
        return permit.owner, op._replace(namespace=_namespace(permit), **left)

    async def _allow_listing(self, op: ListNamespacesOp) -> tuple[str, Op]:
        paths = {each.match_type: each.path for each in op.match_conditions or ()}
        permit = await self._ask(
            "list_namespaces",
            namespace=paths.get("prefix"),
            suffix=paths.get("suffix"),
            **{name: getattr(op, name) for name in ("max_depth", "limit", "offset")},
        )
        conditions = (
            MatchCondition("prefix", _namespace(permit)),
            MatchCondition("suffix", tuple(permit.value.get("suffix") or ())),
        )
        return permit.owner, op._replace(match_conditions=tuple(c for c in conditions if c.path))


@cache
def _warn_of_filters() -> None:
    logging.getLogger("stepwell.runs").warning(
        "A handler returned a filter for the store, whose items have no metadata to filter on. "
        'To keep users apart there, check or rewrite value["namespace"] in @auth.on.store.'
    )


def _namespace(permit: Permit) -> tuple[str, ...]:
    return tuple(permit.value.get("namespace") or ())
