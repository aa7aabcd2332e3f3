import slowapi
from fastapi import APIRouter, Depends, FastAPI, Request
from fastapi.testclient import TestClient
from slowapi.errors import RateLimitExceeded
from slowapi.middleware import SlowAPIMiddleware

import ratewell
from ratewell.fastapi import RateLimit

from harness.migration import Rows

row = Rows("slowapi")


class App(FastAPI):
    def serve(self, path, decorator=lambda handler: handler, depending_on=None, on=None):
        def handler(request: Request):
            return "ok"

        # slowapi knows a handler by its name.
        handler.__name__ = path.strip("/")
        (on or self).get(path, dependencies=[Depends(depending_on)] if depending_on else [])(decorator(handler))
        return self

    def statuses(self, *targets):
        return [TestClient(self).get(target).status_code for target in targets]


def there(**options):
    app = App()
    app.limiter = app.state.limiter = slowapi.Limiter(lambda: "client", **options)
    app.add_exception_handler(RateLimitExceeded, slowapi._rate_limit_exceeded_handler)
    app.add_middleware(SlowAPIMiddleware)
    return app


def here(limit=None):
    app = App()
    app.limiter = RateLimit(app, limit)
    return app


@row('`application_limits=["100/hour"]`, with the middleware and the exception handler')
def test_application_limits():
    for app in [there(application_limits=["2/hour"]), here("2/hour")]:
        assert app.serve("/a").serve("/b").statuses("/a", "/b", "/a") == [200, 200, 429]


@row('`default_limits=["100/hour"]`')
def test_default_limits():
    ours = here()
    router = APIRouter(dependencies=[Depends(ours.limiter.limit("1/hour"))])
    ours.serve("/a", on=router).serve("/b", on=router).include_router(router)
    for app in [there(default_limits=["1/hour"]).serve("/a").serve("/b"), ours]:
        assert app.statuses("/a", "/b", "/a", "/b") == [200, 200, 429, 429]


@row('`@limiter.limit("5/minute")`')
def test_an_endpoints_limit():
    theirs, ours = there(application_limits=["3/hour"]), here("3/hour")
    theirs.serve("/a", theirs.limiter.limit("1/hour")).serve("/b", theirs.limiter.limit("9/hour"))
    ours.serve("/a", depending_on=ours.limiter.limit("1/hour")).serve("/b", depending_on=ours.limiter.limit("9/hour"))
    for app, last in [(theirs, 200), (ours, 429)]:
        assert app.statuses("/a", "/a", "/b", "/b", "/b") == [200, 429, 200, 200, last]


@row("`key_func=f`")
def test_a_key():
    def user(request: Request):
        return request.query_params["user"]

    theirs = there()
    apps = [theirs.serve("/a", theirs.limiter.limit("1/hour", key_func=user))]
    for key in [user, Depends(user)]:
        ours = here()
        apps.append(ours.serve("/a", depending_on=ours.limiter.limit("1/hour", key=key)))
    for app in apps:
        assert app.statuses("/a?user=ann", "/a?user=bob", "/a?user=ann") == [200, 200, 429]


@row('`shared_limit("5/minute", scope="sms")`')
def test_a_shared_limit():
    theirs, ours = there(), here()
    for path in ["/a", "/b"]:
        theirs.serve(path, theirs.limiter.shared_limit("2/hour", scope="sms"))
        ours.serve(path, depending_on=ours.limiter.limit("2/hour", name="sms"))
    for app in [theirs, ours]:
        assert app.statuses("/a", "/b", "/a") == [200, 200, 429]


@row("`@limiter.exempt`")
def test_exempt():
    for app in [there(default_limits=["1/hour"]), here("1/hour")]:
        assert app.serve("/a", app.limiter.exempt).serve("/b").statuses("/a", "/a", "/b", "/b") == [200, 200, 200, 429]


@row("`enabled=False`")
def test_turning_it_off(request):
    request.addfinalizer(lambda: ratewell.set_enabled(True))
    ratewell.set_enabled(False)
    for app in [there(default_limits=["1/hour"], enabled=False), here("1/hour")]:
        assert app.serve("/a").statuses("/a", "/a") == [200, 200]


def test_every_row_is_tested():
    row.assert_all_are_tested()
