"""Code as an app would have it. Each case is given a store or None, and returns a way to try a target once."""

import functools
import sys

import django
import flask
from django.conf import settings
from django.http import HttpResponse
from django.test import Client, override_settings
from django.urls import include, path
from django.views import View
from fastapi import APIRouter, Depends, FastAPI
from fastapi.testclient import TestClient

import ratewell.django
import ratewell.fastapi
import ratewell.flask
from ratewell import Gate, Limiter, Policy, Request, reset_all

settings.configure(ALLOWED_HOSTS=["*"], MIDDLEWARE=["ratewell.django.RateLimitMiddleware"], ROOT_URLCONF=__name__)
django.setup()
urlpatterns = []


def taking(**limiters):
    return lambda target: limiters[target].take("user")


def requesting(send):
    def attempt(target):
        method, _, url = target.rpartition(" ")
        status = send(method or "GET", url).status_code
        assert status in (200, 429), (target, status)
        return status == 200

    return attempt


def flask_requests(app):
    app.testing = True
    return requesting(lambda method, url: app.test_client().open(url, method=method))


def fastapi_requests(app):
    return requesting(TestClient(app).request)


def equal_limiters(store, worker):
    sms = Limiter("3/hour", store)
    reset = Limiter("3/hour", store)
    return taking(sms=sms, reset=reset)


def equal_limiters_on_one_line(store, worker):
    return taking(sms=Limiter("3/hour", store), reset=Limiter("3/hour", store))


def equal_limiters_made_on_first_use(store, worker):
    makers = {
        "sms": functools.cache(lambda: Limiter("3/hour", store)),
        "reset": functools.cache(lambda: Limiter("3/hour", store)),
    }
    return lambda target: makers[target]().take("user")


def named_limiters(store, worker):
    return taking(**{name: Limiter("3/hour", store, name=name) for name in ["sms", "reset"]})


def one_name_in_two_places(store, worker):
    web = Limiter("3/hour; 9/day", store, name="mail")
    jobs = Limiter([Policy.fixed_window(3, 3600), Policy.fixed_window(9, 86_400)], store, name="mail")
    return taking(web=web, jobs=jobs)


def one_name_with_other_windows_and_algorithms(store, worker):
    return taking(
        hour=Limiter("3/hour", store, name="calls"),
        day=Limiter("3/day", store, name="calls"),
        bucket=Limiter(Policy.token_bucket(3, 3600), store, name="calls"),
    )


def named_for_each_call(store, worker):
    return lambda limit: Limiter(f"{limit}/hour", store, name="plan").take("user")


def unnamed_for_each_call(store, worker):
    return lambda _: Limiter("3/hour", store).take("user")


def unnamed_with_each_tenants_numbers(store, worker):
    limiter_of = functools.cache(lambda limit: Limiter(f"{limit}/hour", store))
    return lambda limit: limiter_of(limit).take("user")


def unnamed_for_each_tenant(store, worker):
    limiter_of = functools.cache(lambda tenant: Limiter("3/hour", store))
    return lambda tenant: limiter_of(tenant).take("user")


def named_for_each_tenant(store, worker):
    limiter_of = functools.cache(lambda tenant: Limiter("3/hour", store, name=f"tenant-{tenant}"))
    return lambda tenant: limiter_of(tenant).take("user")


def two_gates(store, worker):
    gates = {
        "shop": Gate("3/hour", store=store),
        "blog": Gate("3/hour", store=store),
    }
    return lambda target: gates[target].check(Request("GET", "/", peer="203.0.113.7"))


def gates_of_a_factory(store, worker):
    def make():
        return Gate([Policy.fixed_window(3, "1h").named("made"), Policy.fixed_window(4, "1d")], store=store)

    gates = {"shop": make(), "blog": make()}
    return lambda target: (gates.get(target) or make()).check(Request("GET", "/", peer="203.0.113.7"))


def starting_afresh(store, worker):
    unnamed, gate = Limiter("3/hour", store), Gate("3/day", store=store)
    attempts = {
        "named": lambda: Limiter("3/hour", store, name="afresh").take("user"),
        "unnamed": lambda: unnamed.take("user"),
        "gate": lambda: gate.check(Request("GET", "/", peer="203.0.113.7")),
        "reset_all": reset_all,
    }
    return lambda target: attempts[target]()


def wrapped(handler):
    """A decorator that leaves every handler with the same name and source."""

    def wrapper():
        return handler()

    return wrapper


def flask_endpoints(store, worker):
    app = flask.Flask(__name__)
    limiter = ratewell.flask.RateLimit(app, store=store)
    three = limiter.limit("3/hour")

    for name in sorted(["first", "second"], reverse=worker % 2):
        app.get(f"/{name}", endpoint=name)(three(wrapped(lambda: "ok")))
    for name in ["text", "call"]:
        app.get(f"/{name}", endpoint=name)(limiter.limit("3/hour", name="phone")(lambda: "ok"))
    app.get("/users/<user>", endpoint="user")(three(lambda user: "ok"))
    app.get("/both", endpoint="read")(three(lambda: "ok"))
    app.post("/both", endpoint="write")(three(lambda: "ok"))

    for prefix in ["/files", "/images", "/tenants/<tenant>"]:
        router = flask.Blueprint(prefix.split("/")[1], __name__)
        router.get("/<path:rest>", endpoint="any")(three(lambda **_: "ok"))
        app.register_blueprint(router, url_prefix=prefix)

    versioned = flask.Blueprint("versioned", __name__)
    versioned.get("/items", endpoint="items")(three(lambda: "ok"))
    for version in ["v1", "v2"]:
        app.register_blueprint(versioned, name=version, url_prefix=f"/{version}")
    return flask_requests(app)


def fastapi_endpoints(store, worker):
    app = FastAPI()
    limiter = ratewell.fastapi.RateLimit(app, store=store)
    three = [Depends(limiter.limit("3/hour"))]

    for name in sorted(["first", "second"], reverse=worker % 2):
        app.get(f"/{name}", dependencies=three)(wrapped(lambda: "ok"))
    for name in ["text", "call"]:
        app.get(f"/{name}", dependencies=[Depends(limiter.limit("3/hour", name="phone"))])(lambda: "ok")
    app.api_route("/users/{user}", methods=["GET", "HEAD"], dependencies=three)(lambda: "ok")
    app.get("/both", dependencies=three)(lambda: "ok")
    app.post("/both", dependencies=three)(lambda: "ok")

    for prefix in ["/files", "/images", "/tenants/{tenant}"]:
        router = APIRouter()
        router.get("/{rest:path}", dependencies=three)(lambda: "ok")
        app.include_router(router, prefix=prefix)

    versioned = APIRouter()
    versioned.get("/items", dependencies=three)(lambda: "ok")
    for version in ["v1", "v2"]:
        app.include_router(versioned, prefix=f"/{version}")
    return fastapi_requests(app)


def fastapi_mounts(store, worker):
    app = FastAPI()
    three = [Depends(ratewell.fastapi.RateLimit(app, store=store).limit("3/hour"))]
    for prefixes in [["/v1", "/latest"], ["/shop"], ["/blog"], ["/tenants/{tenant}"]]:
        inner = FastAPI()
        inner.get("/items", dependencies=three)(lambda: "ok")
        for prefix in prefixes:
            app.mount(prefix, inner)
    return fastapi_requests(app)


def django_endpoints(store, worker):
    override_settings(RATEWELL={"limit": "1000/hour", "store": store}).enable()
    three = ratewell.django.limit("3/hour")

    def new_view():
        return lambda request, **_: HttpResponse()

    class Both(View):
        get = three(lambda self, request: HttpResponse())
        post = three(lambda self, request: HttpResponse())

    versioned = [path("items", three(new_view()))]
    sys.modules[__name__].urlpatterns = [
        *[path(name, three(new_view())) for name in sorted(["first", "second"], reverse=worker % 2)],
        *[path(name, ratewell.django.limit("3/hour", name="phone")(new_view())) for name in ["text", "call"]],
        path("users/<user>", three(new_view())),
        path("both", Both.as_view()),
        *[
            path(prefix, include([path("<path:rest>", three(new_view()))]))
            for prefix in ["files/", "images/", "tenants/<tenant>/"]
        ],
        *[path(f"{version}/", include((versioned, "api"), namespace=version)) for version in ["v1", "v2"]],
    ]
    return requesting(Client().generic)


def flask_two_apps(store, worker):
    shop, blog = flask.Flask("shop"), flask.Flask("blog")
    ratewell.flask.RateLimit(shop, "3/hour", store=store)
    ratewell.flask.RateLimit(blog, "3/hour", store=store)
    for app in [shop, blog]:
        app.get("/")(lambda: "ok")
    return lambda target: flask_requests({"shop": shop, "blog": blog}[target])("/")


def fastapi_two_apps(store, worker):
    shop, blog = FastAPI(), FastAPI()
    ratewell.fastapi.RateLimit(shop, "3/hour", store=store)
    ratewell.fastapi.RateLimit(blog, "3/hour", store=store)
    for app in [shop, blog]:
        app.get("/")(lambda: "ok")
    return lambda target: fastapi_requests({"shop": shop, "blog": blog}[target])("/")


def flask_two_limits(store, worker, names=(None, None)):
    app = flask.Flask(__name__)
    ratewell.flask.RateLimit(app, "4/hour", store=store, name=names[0])
    ratewell.flask.RateLimit(app, "4/hour", store=store, name=names[1])
    app.get("/")(lambda: "ok")
    return flask_requests(app)


def fastapi_two_limits(store, worker, names=(None, None)):
    app = FastAPI()
    ratewell.fastapi.RateLimit(app, "4/hour", store=store, name=names[0])
    ratewell.fastapi.RateLimit(app, "4/hour", store=store, name=names[1])
    app.get("/")(lambda: "ok")
    return fastapi_requests(app)


flask_two_named_limits = functools.partial(flask_two_limits, names=("flask-one", "flask-other"))
fastapi_two_named_limits = functools.partial(fastapi_two_limits, names=("fastapi-one", "fastapi-other"))
