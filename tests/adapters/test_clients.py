"""No header lets a client choose its key."""

import itertools
import re

import pytest

from harness.nginx import FORWARDING
from harness.processes import eventually
from harness.servers import ADAPTERS, uvicorn

FORGERIES = [
    [("X-Forwarded-For", "{}")],
    [("X-Forwarded-For", "{}, 10.0.0.1")],
    [("X-Forwarded-For", "{}"), ("X-Forwarded-For", "127.0.0.1")],
    [("X-Forwarded-For", "not-{}")],
    [("X-Forwarded-For", "{}:443,")],
    [("X_Forwarded_For", "{}")],
    [("X-Real-IP", "{}")],
    [("X-Forwarded-For", "{}"), ("X-Real-IP", "{}")],
    [("X-Forwarded-For", "{}"), ("X-Real-IP", "127.0.0.1")],
    [("Forwarded", "for={}")],
    [(name, "{}") for name in ["CF-Connecting-IP", "True-Client-IP", "Fly-Client-IP", "X-Client-IP", "Remote-Addr"]],
    [("CloudFront-Viewer-Address", "{}:443")],
    [("X-API-Key", "{}"), ("X-User-ID", "{}"), ("Authorization", "Bearer {}")],
]
_invented = (f"198.19.{number // 250}.{number % 250 + 1}" for number in itertools.count())


def forging(forgery, address=None):
    address = address or next(_invented)
    return [(name, value.format(address)) for name, value in forgery]


def admitted_by_forging(site, *headers, **options):
    """How many requests one client gets through with all the forgeries. A new address in any must gain it nothing."""

    def send(forged):
        return site.request(headers=[*headers, *forged], **options).status

    admitted = 0
    for forgery in FORGERIES:
        forged = forging(forgery)
        while send(forged) == 200:
            admitted += 1
            assert admitted < 10, forgery
        assert send(forging(forgery)) == 429, forgery
    return admitted


@pytest.mark.parametrize("adapter", [adapter for adapter in ADAPTERS if adapter != "drf"])
def test_by_default_no_header_is_believed_and_the_log_has_the_cure(adapter, start_server, start_nginx, write_config):
    # uvicorn as it comes, which believes 127.0.0.1 alone.
    command = [word for word in ADAPTERS[adapter] if word != "--no-proxy-headers"]
    config = write_config(rate_limit="3/hour", ratewell={})
    app = start_server(command, RATE="3/hour", DEFAULT_TRUST=1, CONFIG=config)

    assert app.statuses(4, source="127.0.1.1") == [200, 200, 200, 429]
    assert not re.search("trusted_?proxies", app.process.log, re.IGNORECASE)
    assert admitted_by_forging(app, source="127.0.1.2") == 3
    if adapter != "axum":
        setting = "trustedProxies" if "node" in command else "trusted_proxies"
        eventually(lambda: setting in app.process.log, "the cure", 10)
        assert sum(setting in line for line in app.process.log.splitlines()) == 1

    for number, forwarding in enumerate(FORWARDING):
        # Besides its own allowance, a client can reach those of the proxy and of `ip:unknown`.
        assert admitted_by_forging(start_nginx(app, forwarding), ("X-Source", f"203.0.113.{number}")) <= 9


def test_a_header_that_was_not_believed_is_never_exempt(start_server, write_config):
    rule = {"enable": True, "limit": 1, "window": "1h", "exempt_networks": ["127.0.0.0/8", "203.0.113.0/24"]}
    app = start_server(ADAPTERS["wsgi"], CONFIG=write_config(rate_limit=rule, ratewell={}))
    assert app.statuses(3) == [200] * 3
    assert app.statuses(2, client="203.0.113.7") == [200, 429]


@pytest.mark.parametrize("forwarding", FORWARDING)
def test_behind_a_trusted_nginx_clients_are_told_apart_and_cannot_choose(app, start_nginx, forwarding, new_client):
    nginx = start_nginx(app, forwarding)
    forger, victim = new_client(), new_client()
    for forgery in FORGERIES:
        nginx.request(headers=[("X-Source", new_client()), *forging(forgery, victim)])
    # A client whose headers disagree joins all others that do, at `ip:unknown`.
    assert 3 <= admitted_by_forging(nginx, ("X-Source", forger)) <= 6
    assert nginx.statuses(4, headers={"X-Source": victim}) == [200, 200, 200, 429]


def test_a_client_that_goes_round_the_trusted_proxy_is_not_believed(app):
    assert admitted_by_forging(app, source="127.0.1.1") == 3


EVERYBODY = "--forwarded-allow-ips=*"
UVICORN_TRUSTING_EVERYBODY = {
    "fastapi": uvicorn("fastapi_app:app", proxies=EVERYBODY),
    "asgi": uvicorn("asgi_app:app", proxies=EVERYBODY),
    "django": uvicorn("django_app:asgi_app", proxies=EVERYBODY),
}


@pytest.mark.parametrize("adapter", UVICORN_TRUSTING_EVERYBODY)
def test_under_a_uvicorn_that_trusts_everybody_the_header_is_read_again(adapter, start_server, start_nginx, new_client):
    app = start_server(UVICORN_TRUSTING_EVERYBODY[adapter], RATE="3/hour", DEFAULT_TRUST=1)
    for forwarding in FORWARDING:
        assert admitted_by_forging(start_nginx(app, forwarding), ("X-Source", new_client())) <= 6
    heroku = start_nginx(app, "appending")
    for client in [new_client(), new_client()]:
        statuses = [heroku.request(client=next(_invented), headers={"X-Source": client}).status for _ in range(4)]
        assert statuses == [200, 200, 200, 429]


@pytest.mark.parametrize(
    ("adapter", "setting"),
    [
        *[(adapter, "true") for adapter in ["express", "express4", "fastify", "koa", "nest"]],
        *[(adapter, '["0.0.0.0/1", "128.0.0.0/1"]') for adapter in ["express", "fastify"]],
    ],
)
def test_a_framework_that_trusts_everybody_is_not_followed(adapter, setting, start_server, start_nginx, client):
    app = start_server(ADAPTERS[adapter], RATE="3/hour", DEFAULT_TRUST=1, TRUST_PROXY=setting)
    assert admitted_by_forging(app, source="127.0.1.1") == 3
    assert admitted_by_forging(start_nginx(app, "appending"), ("X-Source", client)) == 3


@pytest.mark.parametrize("adapter", ["express", "fastify", "nest"])
def test_a_proxy_that_the_framework_trusts_is_believed(adapter, start_server, start_nginx, new_client):
    app = start_server(ADAPTERS[adapter], RATE="3/hour", DEFAULT_TRUST=1, TRUST_PROXY='"127.0.0.1"')
    nginx = start_nginx(app, "both")
    assert nginx.statuses(4, headers={"X-Source": new_client()}) == [200, 200, 200, 429]
    assert app.process.log == ""
    assert admitted_by_forging(nginx, ("X-Source", new_client())) == 3


INVENTED_KEYS = {
    "/by-apikey": ("X-API-Key", "{}"),
    "/by-user": ("Authorization", "Token {}"),
    "/by-clientid": ("X-Client-ID", "{}"),
    "/by-header": ("X-Tenant", "{}"),
}


@pytest.mark.parametrize("path", INVENTED_KEYS)
def test_invented_keys_give_an_address_ten_allowances(app, path, new_client):
    inventor, other = new_client(), new_client()
    known = forging([INVENTED_KEYS[path]])
    assert app.statuses(3, path, client=inventor, headers=known) == [200, 200, 429]
    statuses = [app.request(path, client=inventor, headers=forging([INVENTED_KEYS[path]])).status for _ in range(20)]
    assert statuses == [200] * 18 + [429] * 2

    refused = forging([INVENTED_KEYS[path]])
    assert app.request(path, client=inventor, headers=refused).status == 429
    assert app.statuses(3, path, client=other, headers=refused) == [200, 200, 429]


def test_keys_from_the_apps_callback_have_no_ceiling(coded, client, unique):
    costly = [{"X-Key": f'"{unique}{number}"', "X-Cost": "8"} for number in range(12)]
    assert [coded.request(client=client, headers=headers).status for headers in costly] == [200] * 12
