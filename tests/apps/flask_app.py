import functools

import common
import prometheus_client
from flask import Flask, abort, g, jsonify, request

from ratewell.flask import RateLimit
from ratewell.prometheus import RatewellCollector

app = Flask(__name__)
prometheus_client.REGISTRY.register(RatewellCollector())


def allow_origin():
    from flask_cors import CORS

    CORS(app, origins=[common.ORIGIN])


if common.IN_CODE == "callback":
    allow_origin()
options = common.with_refusals(response=lambda: jsonify(error="later"), exception=lambda: abort(429, "later"))
limiter = RateLimit(app, common.limit, **options)
if common.IN_CODE == "handler":
    allow_origin()
    app.errorhandler(429)(lambda _: ({"error": "the app's own"}, 429))


def route(rule, name, *decorators):
    def view(**_):
        status, body = common.answer(name, g.rate_limit, request.args)
        return body, status

    for decorator in reversed(decorators):
        view = decorator(view)
    app.add_url_rule(rule, rule, view, methods=common.METHODS)


def login_required(view):
    @functools.wraps(view)
    def checked():
        g.user = request.headers.get("X-Login") or abort(401)
        return view()

    return checked


app.add_url_rule("/reload", "reload", lambda: ("", common.reload()))
app.add_url_rule("/metrics", "metrics", lambda: prometheus_client.generate_latest())
app.add_url_rule("/admin/<call>", "admin", lambda call: common.administer(limiter, call, request.args))
for name, limits in common.ENDPOINTS.items():
    route(f"/{name}", name, *[limiter.limit(limit, **own) for limit, own in limits])
if common.IN_CODE:
    route("/private", "private", login_required, limiter.limit("2/day", key=lambda _: g.user))
    route("/exempt", "exempt", limiter.exempt)
route("/login", "login")
route("/", "other")
route("/<path:rest>", "other")
