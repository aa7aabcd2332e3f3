"""flask --app flask_app run"""

from pathlib import Path

from flask import Flask

from ratewell import Gate
from ratewell.flask import RateLimit

app = Flask(__name__)
RateLimit(app, Gate.from_file(Path(__file__).with_name("ratelimit.yaml")))


@app.get("/search")
def search() -> dict[str, list[str]]:
    return {"results": []}


@app.get("/health")
def health() -> str:
    return "ok"
