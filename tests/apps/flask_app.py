import common
import prometheus_client
from flask import Flask, g, request

from ratewell.flask import RateLimit
from ratewell.prometheus import RatewellCollector

app = Flask(__name__)
RateLimit(app, common.limit, **common.options)
prometheus_client.REGISTRY.register(RatewellCollector())
METHODS = ["GET", "POST", "OPTIONS"]

app.add_url_rule("/stream", "stream", lambda: iter(common.CHUNKS))
app.add_url_rule("/reload", "reload", lambda: ("", common.reload()))
app.add_url_rule("/metrics", "metrics", lambda: prometheus_client.generate_latest())


@app.route("/login", methods=METHODS)
@app.route("/", methods=METHODS)
@app.route("/<path:rest>", methods=METHODS)
def answer(rest=None):
    handler = "login" if request.url_rule.rule == "/login" else "other"
    return common.describe(handler, g.rate_limit), int(request.args.get("status", 200))
