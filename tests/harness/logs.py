"""Made-up traffic, and its lines as each server writes them."""

import json
import math
import random
from datetime import datetime, timedelta, timezone
from typing import NamedTuple

START = datetime(2027, 1, 15, 8, tzinfo=timezone.utc)
AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
PAGES = ["/", "/api/items?page=2", "/api/items/17", "/api/cart", "/static/app.js", "/search?q=lamp", "/products/9"]


class Hit(NamedTuple):
    second: int
    client: str
    target: str = "/"
    method: str = "GET"
    status: int = 200
    api_key: str | None = None

    def time(self, hours_east=0):
        return (START + timedelta(seconds=self.second)).astimezone(timezone(timedelta(hours=hours_east)))

    @property
    def request(self):
        return f"{self.method} {self.target} HTTP/1.1"


def address(number):
    """One of those that are set aside for tests."""
    return f"198.{18 + number // 65536}.{number // 256 % 256}.{number % 256}"


def traffic(count, clients=200, seconds=3600):
    """Visits of a few requests each, which swell and ebb, and a few clients that come in bursts. In time order."""
    chance, hits = random.Random(count), []
    while len(hits) < count:
        second = chance.randrange(seconds)
        if chance.random() > 0.6 - 0.4 * math.cos(2 * math.pi * second / seconds):
            continue
        number = int(clients * chance.random() ** 1.5)
        size, pause = min(int(2 * chance.paretovariate(1.6)), count // 40), chance.choice([0.2, 1, 4, 9])
        page = chance.choice([None, None, None, "/login", "/search?q=a", "/api/items"])
        for _ in range(size):
            target = page or chance.choice(PAGES)
            method, status = ("POST", 401) if target == "/login" else ("GET", 200)
            key = f"key-{number}" if target.startswith("/api") else None
            hits.append(Hit(int(second) % seconds, address(number + 1), target, method, status, key))
            second += chance.expovariate(1 / pause)
    return sorted(hits[:count], key=lambda hit: hit.second)


def common(hit, hours_east=0):
    return f'{hit.client} - - [{hit.time(hours_east):%d/%b/%Y:%H:%M:%S %z}] "{hit.request}" {hit.status} 512'


def combined(hit):
    return f'{common(hit, -5)} "https://example.com/" "{AGENT}"'


def caddy(hit):
    headers = {"User-Agent": [AGENT], "Cookie": ["REDACTED"], **({"X-Api-Key": [hit.api_key]} if hit.api_key else {})}
    client = {"remote_ip": "10.0.0.1", "remote_port": "41342", "client_ip": hit.client}
    request = {**client, "proto": "HTTP/2.0", "method": hit.method, "uri": hit.target, "headers": headers}
    line = {"level": "info", "ts": hit.time().timestamp() + 0.25, "logger": "http.log.access", "request": request}
    return json.dumps(
        {**line, "user_id": "", "duration": 0.01, "status": hit.status, "resp_headers": {"Server": ["C"]}}
    )


def traefik(hit):
    return json.dumps(
        {
            "ClientAddr": "10.0.0.1:41342",
            "ClientHost": hit.client,
            "ClientUsername": "-",
            "DownstreamStatus": hit.status,
            "RequestMethod": hit.method,
            "RequestPath": hit.target,
            "StartUTC": f"{hit.time():%Y-%m-%dT%H:%M:%S}.123456789Z",
            **({"request_X-Api-Key": hit.api_key} if hit.api_key else {}),
            "time": (hit.time(1) + timedelta(seconds=3)).isoformat(),
        }
    )


def nginx_json(hit):
    line = {"time_iso8601": hit.time(2).isoformat(), "remote_addr": hit.client, "request": hit.request}
    return json.dumps({**line, "status": str(hit.status), "http_x_api_key": hit.api_key or "", "remote_user": ""})


def nginx_json_in_parts(hit):
    path, _, query = hit.target.partition("?")
    line = {"msec": f"{hit.time().timestamp():.3f}", "remote_addr": hit.client, "request_method": hit.method}
    return json.dumps({**line, "uri": path, "args": query, "status": hit.status, "request_time": 0.01})


def alb(hit):
    return (
        f"h2 {hit.time():%Y-%m-%dT%H:%M:%S}.086641Z app/shop/50dc6c495c0c9188 {hit.client}:2817 10.0.0.1:80 "
        f"0.000 0.001 0.000 {hit.status} {hit.status} 34 366 "
        f'"{hit.method} https://example.com:443{hit.target} HTTP/2.0" "{AGENT}" - -'
    )


FORMATS = {
    "common": common,
    "combined": combined,
    "nginx": lambda hit: f'{combined(hit)} "-"',
    "apache-vhost": lambda hit: f"example.com:443 {combined(hit)}",
    "morgan": lambda hit: combined(hit if ":" in hit.client else hit._replace(client=f"::ffff:{hit.client}")),
    "flask": lambda hit: f'{hit.client} - - [{hit.time():%d/%b/%Y %T}] "\x1b[1m{hit.request}\x1b[0m" {hit.status} -',
    "caddy": caddy,
    "traefik": traefik,
    "nginx-json": nginx_json,
    "nginx-json-in-parts": nginx_json_in_parts,
    "alb": alb,
}
