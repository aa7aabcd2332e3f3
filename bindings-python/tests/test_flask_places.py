"""Every place where people put Flask's decorator."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor

import flask
import flask_restful.fields
import flask_restx
import flask_smorest
import pytest
from flask.views import MethodView
from flask_cors import CORS, cross_origin
from werkzeug.exceptions import HTTPException, TooManyRequests

from ratewell import ConfigError, MemoryStore, Policy, RedisStore
from ratewell.flask import RateLimit

ORIGIN = {"Origin": "https://app.test"}


@pytest.fixture
def app():
    return flask.Flask(__name__)


def view():
    return lambda *_, **__: "ok"


def statuses(app, count, path="/", method="GET", **options):
    return [app.test_client().open(path, method=method, **options).status_code for _ in range(count)]


def admitted(app, path="/", method="GET", **options):
    return sum(status != 429 for status in statuses(app, 10, path, method, **options))


def log_in():
    flask.g.user = flask.request.args.get("user")
    return None if flask.g.user else ("", 401)


def login_required(view):
    return functools.wraps(view)(lambda *args, **kwargs: log_in() or view(*args, **kwargs))


def user(_):
    return flask.g.user


@pytest.mark.parametrize("outer", ["app", "blueprint"])
@pytest.mark.parametrize("login", ["decorator", "hook"])
def test_failed_logins_meet_the_limit_further_out(app, outer, login):
    limiter, blueprint = RateLimit(app, "3/hour" if outer == "app" else None), flask.Blueprint("api", __name__)
    if outer == "blueprint":
        limiter.limit("3/hour")(blueprint)
    if login == "hook":
        blueprint.before_request(log_in)
    limited = limiter.limit("5/hour", key=user)(view())
    blueprint.add_url_rule("/", "index", login_required(limited) if login == "decorator" else limited)
    app.register_blueprint(blueprint)
    assert [admitted(app, path) for path in ["/?user=a", "/?user=b", "/"]] == [5, 5, 3]


def test_a_user_who_finds_no_place_before_the_login_waits_for_one(app):
    tries, has_tried_again = [], threading.Event()

    def skip(request):
        tries.append(request.args["user"])
        if max(map(tries.count, "ab")) > 1:
            has_tried_again.set()

    def slow_login():
        assert has_tried_again.wait(10)
        return log_in()

    RateLimit(app, "1/hour", key=user, skip=skip)
    app.before_request(slow_login)
    app.add_url_rule("/", "index", view())
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(lambda name: statuses(app, 1, f"/?user={name}"), "ab")) == [[200], [200]]


def test_a_limit_over_a_login_decorator_counts_failed_logins_itself(app):
    app.add_url_rule("/", "index", RateLimit(app, "3/hour").limit("5/hour")(login_required(view())))
    assert admitted(app) == 5


@pytest.mark.parametrize("key", [user, lambda _: flask.g.get("user"), lambda request: request.args.get("user")])
def test_the_apps_key_is_read_after_hooks_that_were_added_later(app, key):
    RateLimit(app, "3/hour", key=key)
    app.before_request(log_in)
    app.add_url_rule("/", "index", view())
    assert [admitted(app, path) for path in ["/?user=a", "/?user=b", "/"]] == [3, 3, 3]


def test_a_blueprints_key_is_read_after_its_own_hook(app):
    blueprint = RateLimit(app, "3/hour").limit("5/hour", key=user)(flask.Blueprint("api", __name__))
    blueprint.before_request(log_in)
    blueprint.add_url_rule("/", "index", view())
    app.register_blueprint(blueprint)
    assert [admitted(app, path) for path in ["/?user=a", "/?user=b", "/"]] == [5, 5, 3]


@pytest.mark.parametrize(
    "own", [{"methods": "POST"}, {"skip": lambda _: True}, {"limit": Policy.fixed_window(3, 3600).shadow()}]
)
def test_a_limit_that_does_not_apply_leaves_the_blueprints(app, own):
    limiter = RateLimit(app, "1/hour")
    blueprint = limiter.limit("3/hour")(flask.Blueprint("api", __name__))
    blueprint.add_url_rule("/", "index", limiter.limit(**{"limit": "3/hour", **own})(view()))
    app.register_blueprint(blueprint)
    assert admitted(app) == 3


@pytest.mark.parametrize("is_over_route", [False, True])
@pytest.mark.parametrize("rates", [("5/day", "2/minute"), ("2/minute", "5/day")])
def test_stacked_limits_are_all_or_nothing(app, clock, rates, is_over_route):
    limiter = RateLimit(app, store=MemoryStore(clock=clock))
    first, second = map(limiter.limit, rates)
    first(second(app.get("/")(view()))) if is_over_route else app.get("/")(first(second(view())))
    counts = []
    for _ in range(4):
        counts.append(admitted(app))
        clock.advance(60)
    assert counts == [2, 2, 1, 0]


@pytest.mark.parametrize(("rate", "count"), [("3/hour", 3), (None, 2)])
def test_a_body_that_makes_the_key_raise_is_counted(app, rate, count):
    app.post("/")(RateLimit(app, rate).limit("2/hour", key=lambda request: request.json["user"])(view()))
    assert statuses(app, 4, method="POST", data="{", content_type="application/json").count(400) == count


def test_a_limit_on_a_helper_stops_the_view_whatever_it_catches(app):
    sent = []
    send_text = RateLimit(app).limit("2/hour")(lambda: sent.append(1))

    @app.get("/")
    def careless():
        try:
            send_text()
        except Exception:
            return "failed"
        return "sent"

    assert (statuses(app, 3), len(sent)) == ([200, 200, 429], 2)


def test_a_helper_has_one_counter_whichever_others_ran_before_it(app):
    limiter = RateLimit(app)
    first, second = limiter.limit("50/hour")(view()), limiter.limit("3/hour")(view())
    app.get("/")(lambda: (flask.request.args and first(), second())[1])
    assert [admitted(app, path) for path in ["/", "/?both=1"]] == [3, 0]


def test_a_class_may_be_limited_or_exempt(app):
    limiter = RateLimit(app, "1/hour")

    @limiter.limit("3/hour", key=user)
    class Limited(MethodView):
        decorators = (login_required,)
        get = view()
        put = limiter.exempt(view())

    app.add_url_rule("/", view_func=Limited.as_view("limited"))
    app.add_url_rule("/free", view_func=limiter.exempt(type("Free", (MethodView,), {"get": view()})).as_view("free"))
    assert [admitted(app, path) for path in ["/?user=a", "/?user=b", "/free", "/"]] == [3, 3, 10, 1]
    assert admitted(app, "/?user=a", "PUT") == 10


@pytest.mark.parametrize("place", ["decorators", "method_decorators", "method", "marshalled", "class", "api"])
@pytest.mark.parametrize("library", [flask_restful, flask_restx])
def test_rest_extensions(app, still_store, library, place):
    limit = RateLimit(app, "1/hour", store=still_store).limit("3/hour")
    api = library.Api(app, decorators=[limit] if place == "api" else [])

    def get(self):
        return {"name": "ok"}

    marshal = library.marshal_with({"name": library.fields.String})
    decorate = {"method": limit, "marshalled": lambda method: marshal(limit(method))}.get(place)
    members = {"get": decorate(get)} if decorate else {"get": get, place: [limit]}
    resource = type("Item", (library.Resource,), members)
    api.add_resource(limit(resource) if place == "class" else resource, "/item")
    assert statuses(app, 4, "/item") == [200, 200, 200, 429]
    assert app.test_client().get("/item").headers.getlist("Retry-After") == ["3600"]


def test_restx_handlers(app):
    api, limiter = flask_restx.Api(app), RateLimit(app)
    api.errorhandler(TooManyRequests)(lambda _: ({"message": "later"}, 429))
    api.errorhandler(Exception)(lambda _: ({"message": "crashed"}, 500))
    api.add_resource(type("Item", (flask_restx.Resource,), {"get": limiter.limit("1/hour")(view())}), "/item")
    assert statuses(app, 2, "/item") == [200, 429]
    assert app.test_client().get("/item").json == {"message": "later"}
    with pytest.raises(ConfigError, match="decorators"):
        limiter.limit("1/hour")(api.namespace("other"))


def test_smorest(app):
    app.config.update(API_TITLE="Test", API_VERSION="1", OPENAPI_VERSION="3.0.2")
    limiter, blueprint = RateLimit(app, "1/hour"), flask_smorest.Blueprint("items", __name__)

    @limiter.limit("3/hour")
    @blueprint.route("/whole")
    class Whole(MethodView):
        get = blueprint.response(200)(view())

    @blueprint.route("/methods")
    class Methods(MethodView):
        get = blueprint.response(200)(limiter.limit("2/hour")(view()))
        put = limiter.limit("4/hour")(blueprint.response(200)(view()))

    flask_smorest.Api(app).register_blueprint(blueprint)
    assert [admitted(app, "/whole"), admitted(app, "/methods"), admitted(app, "/methods", "PUT")] == [3, 2, 4]
    assert app.test_client().get("/whole").json["code"] == 429


@pytest.mark.parametrize(("kind", "text"), [(429, "own"), (HTTPException, "own"), (Exception, "Too Many Requests")])
def test_the_apps_handler_writes_a_refusal_unless_it_is_for_crashes(app, kind, text):
    app.register_error_handler(kind, lambda _: "own")
    app.add_url_rule("/own", "own", login_required(RateLimit(app, "1/hour").limit("1/hour")(view())))
    app.add_url_rule("/", "index", view())
    for path in ["/", "/own?user=a"]:
        assert admitted(app, path) == 1
        refusal = app.test_client().get(path)
        assert (refusal.status_code, refusal.text, refusal.headers["X-RateLimit-Limit"]) == (429, text, "1")


@pytest.mark.parametrize("place", ["before", "after", "over", "under"])
def test_a_refusal_has_the_cors_headers(app, place):
    if place == "before":
        CORS(app)
    limit = RateLimit(app).limit("1/hour")
    if place == "after":
        CORS(app)
    views = {"over": cross_origin()(limit(view())), "under": limit(cross_origin()(view()))}
    app.add_url_rule("/", "index", views.get(place) or limit(view()))
    assert admitted(app) == 1
    assert app.test_client().get("/", headers=ORIGIN).headers["Access-Control-Allow-Origin"] == ORIGIN["Origin"]


def test_a_preflight_meets_the_limit_of_the_request_that_it_announces(app):
    limiter = RateLimit(app, "2/hour")
    app.add_url_rule("/", "read", view())
    app.add_url_rule("/", "write", limiter.limit("5/hour", key=lambda r: r.json["user"])(view()), methods=["PUT"])
    assert statuses(app, 6, "/", "OPTIONS", headers={**ORIGIN, "Access-Control-Request-Method": "PUT"}) == [200] * 5 + [
        429
    ]
    assert [admitted(app, "/", "PUT", json={"user": None}), admitted(app)] == [5, 2]


def test_static_files_do_not_count_against_a_limit_in_code(tmp_path):
    (tmp_path / "a.css").write_text("")
    app = flask.Flask(__name__, static_folder=tmp_path, static_url_path="/static")
    app.register_blueprint(flask.Blueprint("shop", __name__, static_folder=tmp_path, static_url_path="/shop"))
    RateLimit(app, "2/hour")
    assert [admitted(app, path) for path in ["/static/a.css", "/shop/a.css", "/"]] == [10, 10, 2]


def test_another_process_can_let_a_client_in_again(redis, unique):
    def create_app():
        app = flask.Flask(__name__)
        limiter = RateLimit(app, "1/hour", store=RedisStore(redis.url, prefix=unique, timeout=10), key=lambda _: 7)
        helper = limiter.limit("3/hour")(lambda: "ok")
        app.add_url_rule("/own", "own", limiter.limit("2/hour")(view()))
        app.add_url_rule("/helped", "helped", limiter.exempt(lambda: helper()))
        return app, limiter

    (app, _), (_other, shell) = create_app(), create_app()
    for _ in range(2):
        assert [admitted(app, path) for path in ["/", "/own", "/helped"]] == [1, 2, 3]
        assert sorted(each.limit for each in shell.usage(7) if each.remaining == 0) == [1, 2, 3]
        shell.reset(7)


def test_endpoints_keep_the_names_that_are_in_stored_keys(app):
    limiter, blueprint = RateLimit(app), flask.Blueprint("api", __name__)

    @blueprint.get("/")
    @limiter.limit("1/hour")
    @limiter.limit("2/hour")
    def index(): ...

    class Item(MethodView):
        @limiter.limit("3/hour")
        def get(self): ...

    app.register_blueprint(blueprint)
    app.add_url_rule("/item", view_func=Item.as_view("item"))
    assert {each.policy: each.limit for each in limiter.usage("a")} == {
        "api.index": 1,
        "api.index #2": 2,
        "item.get": 3,
    }


@pytest.mark.parametrize("is_testing", [False, True])
def test_a_slot_comes_back_after_a_stream_and_after_an_error(app, is_testing):
    app.testing = is_testing
    RateLimit(app, Policy.concurrent(1))
    app.add_url_rule("/stream", "stream", lambda: iter("abc"))
    app.add_url_rule("/error", "error", lambda: 1 / 0)
    stream = app.test_client().get("/stream")
    assert statuses(app, 1) == [429]
    stream.close()
    if is_testing:
        with pytest.raises(ZeroDivisionError) as _kept:
            statuses(app, 1, "/error")
    else:
        assert statuses(app, 1, "/error") == [500]
    assert statuses(app, 2) == [404, 404]


def test_each_call_of_a_helper_is_a_charge_that_stands(app):
    limiter, sent = RateLimit(app), []
    send_text, closed = limiter.limit("3/hour")(lambda: sent.append(1)), limiter.limit("0/hour")(view())
    app.get("/")(lambda: (send_text(), send_text(), closed())[2])
    assert (statuses(app, 4), len(sent)) == ([429] * 4, 3)
