"""The endpoints of a FastAPI app, and their names, which are part of the stored keys."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from ratewell import Request
from ratewell.adapter import EndpointLimit, Guard
from ratewell.asgi._apps import Leaf, Scope, leaves, original, path_under

_TABLE = "_ratewell_endpoints"
"""The attribute of a router that holds its `Endpoints`."""
_ROOT = "_ratewell_root"
"""The attribute of a mounted app that holds the outermost router, once a request has shown it."""


@dataclass
class Endpoint:
    leaf: Leaf
    name: str
    limits: list[Any]
    """Its limits' dependencies, in the order that FastAPI runs them."""
    last_guards: dict[object, tuple[object, object, Guard]] = field(default_factory=dict)
    """Each dependency's guard, after the app and the outermost router that it was found for."""

    def number_of(self, dependency: object) -> int:
        # One that is not listed came by `dependency_overrides`.
        return self.limits.index(dependency) + 1 if dependency in self.limits else len(self.limits) + 1


class Endpoints:
    """All that one router leads to. Names follow from the routes alone, never from a request."""

    def __init__(self, router: Any) -> None:
        self.leaves = list(leaves(router))
        self.handlers = [leaf.route.endpoint for leaf in self.leaves if getattr(leaf.route, "endpoint", None)]
        self._all = [
            Endpoint(leaf, _name(leaf, ""), list(dict.fromkeys(_limits(leaf.route.dependant))))
            for leaf in self.leaves
            if getattr(leaf.route, "dependant", None)
        ]
        self._by_handler: dict[int, list[Endpoint]] = defaultdict(list)
        for endpoint in self._all:
            self._by_handler[id(endpoint.leaf.route.endpoint)].append(endpoint)
        self._unlisted: set[int] = set()
        self._tell_apps_apart()

    def _tell_apps_apart(self) -> None:
        """A name has its app's mount only if another app has the same. An app that is mounted twice is one."""
        mounts: dict[str, dict[int, str]] = defaultdict(dict)
        for endpoint in self._all:
            if endpoint.limits:
                mounts[endpoint.name].setdefault(_app_id(endpoint.leaf), endpoint.leaf.mount)
        for endpoint in self._all:
            if endpoint.limits and len(mounts[endpoint.name]) > 1:
                endpoint.name = _name(endpoint.leaf, mounts[endpoint.name][_app_id(endpoint.leaf)])

    @classmethod
    def of(cls, router: Any) -> Endpoints:
        endpoints: Endpoints | None = getattr(router, _TABLE, None)
        return endpoints or cls._anew(router)

    @classmethod
    def _anew(cls, router: Any) -> Endpoints:
        endpoints = cls(router)
        setattr(router, _TABLE, endpoints)
        return endpoints

    @classmethod
    def serving(cls, app: Any) -> list[Endpoint]:
        """The endpoints within `app`, under the names that requests give them."""
        root = getattr(app, _ROOT, app.router)
        return [endpoint for endpoint in cls(root)._all if root is app.router or app in endpoint.leaf.apps]

    @classmethod
    def reached_by(cls, scope: Scope) -> Endpoint:
        """The endpoint that the request has been routed to."""
        # The app may be mounted behind something that hides it from the outermost router.
        root, inner, route = scope["router"], scope["app"].router, scope.get("route")
        found = cls.of(root)._find(scope) or cls.of(inner)._find(scope)
        if found is None and id(route) not in cls.of(root)._unlisted:
            # The route may have been added since.
            unlisted = cls.of(root)._unlisted
            found = cls._anew(root)._find(scope) or cls._anew(inner)._find(scope)
            cls.of(root)._unlisted = unlisted if found else {*unlisted, id(route)}
        if found is None:
            leaf = Leaf(route, (), "", getattr(route, "path", "/"), "", ())
            return Endpoint(leaf, _name(leaf, ""), [])
        for each in found.leaf.apps:
            setattr(each, _ROOT, root)
        return found

    def _find(self, scope: Scope) -> Endpoint | None:
        app, route, is_http = scope["app"], scope.get("route"), scope["type"] == "http"
        candidates = [
            each
            for each in self._by_handler.get(id(scope.get("endpoint")), ())
            if (not each.leaf.apps or each.leaf.apps[-1] is app) and (not is_http or original(each.leaf.route) is route)
        ]
        if len(candidates) <= 1:
            return candidates[0] if candidates else None
        method = scope.get("method", "GET")
        for root_path in (scope.get("app_root_path", ""), scope.get("root_path", "")):
            for endpoint in candidates:
                if endpoint.leaf.matches(scope, path_under(scope, root_path), method):
                    return endpoint
        return candidates[0]

    def leads_to(self, scope: Scope, some: list[Leaf]) -> bool:
        """Whether the request, or the one that it is a preflight for, will be routed to one of `some`."""
        path = path_under(scope, scope.get("root_path", ""))
        method = Request.from_scope(scope).announced_method or scope.get("method", "GET")
        if not any(leaf.matches(scope, path, method) for leaf in some):
            return False
        first = next((leaf for leaf in self.leaves if leaf.matches(scope, path, method)), None)
        return any(leaf is first for leaf in some)


def _app_id(leaf: Leaf) -> int:
    return id(leaf.apps[-1]) if leaf.apps else 0


def _name(leaf: Leaf, mount: str) -> str:
    methods = "WEBSOCKET" if leaf.is_websocket else ",".join(sorted(leaf.methods))
    return f"{methods} {mount}{leaf.path}"


def _limits(dependant: Any) -> Iterator[object]:
    for dependency in dependant.dependencies:
        yield from _limits(dependency)
        if isinstance(getattr(dependency.call, "limit", None), EndpointLimit):
            yield dependency.call
