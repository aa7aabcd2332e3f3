"""What Django's settings say."""

from __future__ import annotations

import itertools
import threading
from typing import Any, ClassVar
from weakref import WeakValueDictionary

from django.conf import settings
from django.http import HttpRequest
from django.urls import URLResolver, get_resolver
from django.utils.module_loading import import_string

from ratewell import Place
from ratewell.adapter import Guard

from ._routes import Routes

_CORS = "corsheaders.middleware"


class Site:
    """The setting `RATEWELL`, in force."""

    _current: ClassVar[Site | None] = None
    _all: ClassVar[WeakValueDictionary[int, Site]] = WeakValueDictionary()
    _numbers: ClassVar = itertools.count()
    _making: ClassVar = threading.RLock()

    def __init__(self, setting: Any) -> None:
        options: Any = {**setting} if isinstance(setting, dict) else {"limit": setting}
        self.guard = Guard.of(options.pop("limit", None), options, Place(settings.SETTINGS_MODULE or "settings"))
        self.inner_cors: Any = None
        """The CORS middleware, if it comes after ours and so never sees our refusals."""
        self.is_last = False
        """Whether no middleware comes between ours and the views."""
        self._setting, self._has_middleware = setting, False
        self._routes: dict[URLResolver, Routes] = {}
        self._root: Routes | None = None
        self.has_served = False
        self._all[next(self._numbers)] = self

    @classmethod
    def current(cls) -> Site:
        setting = getattr(settings, "RATEWELL", None)
        site = cls._current
        if site is not None and site._setting is setting:
            return site
        # With no middleware, the first requests make it, and two sites would count apart.
        with cls._making:
            if cls._current is None or cls._current._setting is not setting:
                cls._current = cls(setting)
            return cls._current

    @classmethod
    def all_in_force(cls) -> list[Site]:
        """A process may have several handlers. Those that have served a request come first, and then the newest."""
        setting = cls.current()._setting
        sites = [site for site in cls._all.values() if site._setting is setting]
        return sorted(sites, key=lambda site: site.has_served)[::-1]

    @classmethod
    def for_middleware(cls, middleware: type) -> Site:
        """Each handler has a site of its own, so that each new test client starts with empty counters."""
        with cls._making:
            if cls.current()._has_middleware:
                cls._current = None
            site = cls.current()
            site._has_middleware = True
        listed = [import_string(path) for path in settings.MIDDLEWARE]
        inner = listed[listed.index(middleware) + 1 :] if middleware in listed else [None]
        is_cors = (each for each in inner if any(base.__module__ == _CORS for base in getattr(each, "__mro__", ())))
        site.inner_cors, site.is_last = next(is_cors, None), not inner
        return site

    def routes_for(self, urlconf: Any) -> Routes:
        resolver = get_resolver(urlconf)
        routes = self._routes.get(resolver) or self._routes.setdefault(
            resolver, Routes(resolver, self.guard, self.is_last)
        )
        if urlconf is None:
            self._root = routes
        return routes

    def is_sure_without_resolving(self, request: HttpRequest) -> bool:
        """Whether the request meets only the site's limit, whichever view it leads to. It imports no URLconf."""
        routes = self._root if not hasattr(request, "urlconf") else self._routes.get(get_resolver(request.urlconf))
        return routes is not None and not routes.needs_resolving(request.path_info)
