"""The same traffic as each server, proxy, CDN and logger writes it must give the same result."""

import gzip
import json

import pytest
import yaml

from harness.command import ratewell, ratewell_json

# In a layout, @C is the client, @L a client on the intranet, @P one of two proxies,
# @S the second, @U Unix time and @R the status.
ISO, LOCAL = "2022-02-07T21:59:@S.010Z", "07/Feb/2022:21:59:@S +0000"
REST = f'- - [{LOCAL}] "GET /a?b=c HTTP/1.1" @R 571 "-" "curl/8"'
PLAIN = f"@C {REST}"
ROUTER = 'at=info method=GET path="/a?b=c" host=example.com fwd="@C" dyno=web.1 service=3ms status=@R bytes=9'
PINO = '"level":30,"time":@U010,"hostname":"a","req":{"id":1,"method":"GET","url":"/a","query":{"ip":"8.8.8.8"}'
PINO += ',"headers":{"host":"10.1.1.1","x-forwarded-for":"@C"},"remoteAddress":"::ffff:@P"}'
FASTIFY = '"level":30,"time":@U010,"reqId":"req-1"'
CADDY = '{"request": {"remote_ip": "@C", "method": "GET", "uri": "/a", "headers": {}}, "status": @R}'
IIS = "2022-02-07 21:59:@S 10.0.0.4 GET /a b=c 443 - {} curl/8 - @R 0 0 123"
IIS_FIELDS = "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip cs(User-Agent) "
IIS_FIELDS += "cs(Referer) sc-status sc-substatus sc-win32-status time-taken"
CLOUDFRONT = "2022-02-07\t21:59:@S\tLHR50\t571\t@C\tGET\td1.example.net\t/a\t@R\t-\tcurl/8\t-"


def line(**fields):
    return json.dumps(fields)


# The lines of one request, and the field that must be named as the client's.
LAYOUTS = {
    "forwarded list first": (f"@C, @P {REST}", "column 1"),
    "forwarded before the peer": (f"@C @P {REST}", "column 1"),
    "forwarded after the peer": (f"@P @C {REST}", "column 2"),
    "forwarded after other fields": (f'example.com:80 @P {REST} "SG" "Singapore" "@C, 10.0.0.9"', "column 13"),
    "forwarded after a common line": (f'@P - - [{LOCAL}] "GET /a HTTP/1.1" @R 571 "@C"', "column 8"),
    "forwarded as a pair": (f'@P {REST} rt=0.1 ua="10.0.3.1:80" xff="@C"', "xff"),
    "forwarded after a label": (f'@P {REST} x_forwarded_for:"@C, 10.0.0.9"', "x_forwarded_for"),
    "forwarded before the line": (f"fwd=@C @P {REST}", "fwd"),
    "forwarded in brackets": (f"@P {REST} [Length 5] [Client @C]", "column 11"),
    "forwarded with a client's junk": (f'@P {REST} "localhost, @C"', "column 10"),
    "nginx proxy manager": (f'[{LOCAL}] - @R @R - GET https a "/a" [Client @L] [Sent-to @P] "curl" "-"', "remote_addr"),
    "forwarded over a socket": (f'unix: {REST} "@C"', "column 10"),
    "forwarded by Azure": (f'@P {REST} "@C:51234"', "column 10"),
    "an upstream last": (f'example.com @L {REST} "@P:80"', "column 2"),
    "a virtual host that is an address": (f"192.0.2.1:443 {PLAIN}", "column 2"),
    "ingress-nginx": (f"{PLAIN} 85 0.004 [default-web-80] [] @P:8080 571 0.004 @R 5f3b", "column 1"),
    "traefik": (f'{PLAIN} 7 "web@docker" "http://@P:80" 2ms', "column 1"),
    "haproxy": (
        "Feb  7 21:59:@S 10.0.0.5 haproxy[14]: @C:33317 [07/Feb/2022:21:59:@S.655] in web/a 10/0/30/69/109 @R 275 - - "
        '---- 1/1/1/1/0 0/0 {example.com} "GET /a HTTP/1.1"',
        "column 6",
    ),
    "envoy": (f'[{ISO}] "GET /a HTTP/2" @R - 154 0 226 100 "@L" "curl/8" "c2" "a" "tcp://@P:80"', "x_forwarded_for"),
    "istio": (
        f'[{ISO}] "GET /a HTTP/1.1" @R - via_upstream - "-" 0 135 4 4 "-" "curl/8" "84" "web:8000" "@P:80" '
        "inbound|8000|| 127.0.0.1:41854 @P:80 @L:37652 - default",
        "downstream_remote_address",
    ),
    "classic elb": (f'{ISO} lb @C:2817 @P:80 0.1 0.1 0.1 @R @R 0 29 "GET http://a:80/a HTTP/1.1" "curl" - -', "client"),
    "s3": (
        f'79a5 bucket [{LOCAL}] @C - 3E57 REST.GET.OBJECT a "GET /a HTTP/1.1" @R - 113 - 7 - "-" "S3" -',
        "column 4",
    ),
    "squid": ("@U.010    180 @C TCP_MISS/@R 411 GET http://example.com/a - HIER_DIRECT/192.0.2.1 -", "client"),
    "uwsgi": (
        "[pid: 7|app: 0|req: 1/1] @C () {34 vars in 600 bytes} [Mon Feb  7 21:59:@S 2022] GET /a => generated "
        "571 bytes in 1 msecs (HTTP/1.1 @R) 2 headers in 79 bytes (1 switches on core 0)",
        "remote_addr",
    ),
    "gin": ('[GIN] 2022/02/07 - 21:59:@S |\x1b[97;42m @R \x1b[0m|  1.2ms |  @C |\x1b[44m GET \x1b[0m "/a"', "column 7"),
    "uvicorn under docker logs -t": (f'{ISO} INFO:     @C:5000 - "GET /a HTTP/1.1" @R OK', "column 3"),
    "werkzeug through logging": (f"INFO:werkzeug:{PLAIN}", "column 2"),
    "compose": (f"\x1b[36mweb-1  |\x1b[0m {PLAIN}", "column 2"),
    "kubectl": (f"[pod/web-5d4f/app] {PLAIN}", "column 2"),
    "containerd": (f"{ISO} stdout F {PLAIN}", "column 4"),
    "docker": (line(log=PLAIN + "\n", stream="stdout", time=ISO), "column 1"),
    "docker round JSON": (line(log=CADDY + "\n", stream="stdout", time=ISO), "request.remote_ip"),
    "journald": (line(__REALTIME_TIMESTAMP="@U010000", MESSAGE=PLAIN, _HOSTNAME="a"), "column 1"),
    "heroku": (f"{ISO} heroku[router]: {ROUTER}", "fwd"),
    "heroku, with a forged path": (
        f'{ISO} heroku[router]: method=GET path="/a?,8.8.8.8 - - /b 200 - - -" fwd=@C status=@R',
        "fwd",
    ),
    "heroku drain": (f"277 <158>1 {ISO} host heroku router - {ROUTER}", "fwd"),
    "ltsv": (f"time:[{ISO}]\thost:@C\tforwardedfor:-\treq:GET /a HTTP/1.1\tstatus:@R\tvhost:192.0.2.9", "host"),
    "ltsv behind a proxy": (f"host:@P\ttime:{ISO}\tforwardedfor:@C\tmethod:GET\turi:/a\tstatus:@R", "forwardedfor"),
    "logfmt": (f'time={ISO} level=INFO msg="a request" remote_addr=@C:5000 method=GET uri=/a status=@R', "remote_addr"),
    "caddy's console": (
        f"2022/02/07 21:59:@S.440\tINFO\thttp.log.access\thandled request\t{CADDY}",
        "request.remote_ip",
    ),
    "traefik's list": (
        line(
            ClientAddr="@P:1",
            ClientHost="@C, @P",
            DownstreamStatus="@R",
            RequestMethod="GET",
            RequestPath="/a",
            time=ISO,
        ),
        "ClientHost",
    ),
    "cloudflare": (
        '{"ClientIP":"@C","ClientRequestMethod":"GET","ClientRequestURI":"/a","EdgeResponseStatus":@R,'
        '"EdgeServerIP":"192.0.2.1","OriginIP":"192.0.2.2","EdgeStartTimestamp":@U044000000}',
        "ClientIP",
    ),
    "google cloud": (
        line(
            httpRequest={"requestMethod": "GET", "requestUrl": "https://a/a", "status": "@R", "remoteIp": "@C"},
            timestamp=ISO,
        ),
        "httpRequest.remoteIp",
    ),
    "akamai": (line(reqTimeSec="@U", cliIP="@C", reqMethod="GET", reqPath="a", statusCode="@R"), "cliIP"),
    "elastic": (
        f'{{"@timestamp":"{ISO}","destination":{{"ip":"192.0.2.1"}},"client":{{"ip":"@C"}},"url":{{"path":"/a"}},'
        '"http.request.method":"GET","http.response.status_code":@R}',
        "client.ip",
    ),
    "pino-http": (f'{{{PINO},"msg":"hello"}}\n{{{PINO},"res":{{"statusCode":@R}}}}', "req.headers.x-forwarded-for"),
    "iis": (f"#Software: IIS\n{IIS_FIELDS}\n{IIS.format('@C')}", "c-ip"),
    "iis behind a proxy": (f"{IIS_FIELDS} X-Forwarded-For\n{IIS.format('@P')} @C,+10.0.0.9", "X-Forwarded-For"),
    "iis without its heading": (IIS.format("@C"), "c_ip"),
    "cloudfront": (
        f"#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status\n{CLOUDFRONT}",
        "c-ip",
    ),
    "cloudfront without its heading": (CLOUDFRONT, "c_ip"),
}

FORMATS = {
    "$remote_addr|$time_iso8601|$request_method|$host$request_uri|$status": f"@C|{ISO}|GET|example.com/a|@R",
    "$msec,$status,$upstream_addr,$remote_addr,$request": "@U.010,@R,@P:80,@L,GET /a HTTP/1.1",
    '$http_x_forwarded_for $remote_addr $time_local "$request" $status': f'@C, @P @P {LOCAL} "GET /a HTTP/2" @R',
    'log_format main escape=json \'{"a":"$remote_addr",\'\n  \'"b":"$time_local","c":"${request}","d":$status}\';': (
        f'{{"a":"@C","b":"{LOCAL}","c":"GET /a HTTP/1.1","d":@R}}'
    ),
    r'LogFormat "%A %{X-Forwarded-For}i %l %u %t \"%r\" %>s %b" mine': f"@P @L {REST}",
    r"%{%Y-%m-%d %H:%M:%S}t\t%a\t%m\t%U%q\t%{User-Agent}i\t%>s": "2022-02-07 21:59:@S\t@C\tGET\t/a?b=c\ta b\t@R",
    '%({x-real-ip}i)s %(t)s "%(r)s" %(s)s': f'web-1  | @C [{LOCAL}] "GET /a HTTP/1.1" @R',
    '%h %l %u %t "%r" %>s': line(log=PLAIN + "\n", time=ISO),
}


def log_of(layout):
    """15, 10 and 5 requests from three clients. The first client's first two succeed."""
    lines = []
    for index, number in enumerate([7] * 15 + [8] * 10 + [9] * 5):
        values = {"@C": f"203.0.113.{number}", "@L": f"10.9.0.{number}", "@P": f"10.0.0.{1 + index % 2}"}
        values |= {"@S": str(40 + index // 2), "@U": str(1644271180 + index // 2), "@R": "200" if index < 2 else "401"}
        lines.append(layout + "\n")
        for mark, value in values.items():
            lines[-1] = lines[-1].replace(mark, value)
    return "".join(lines)


@pytest.fixture
def replay(tmp_path, write_config):
    """Counts the failures of GET /a, so every part of a line matters."""
    limit = {
        "enable": True,
        "algorithm": "fixed-window",
        "limit": 10,
        "window": "1m",
        "count": "failures",
        "success": [200],
    }
    config = write_config(routes=[{"path": "/a", "methods": ["GET"], "rate_limit": limit}])

    def replay(layout, *flags, trusts="private"):
        (tmp_path / "access.log").write_text(log_of(layout))
        return ratewell_json("replay", "--config", config, "--trusted-proxies", trusts, tmp_path / "access.log", *flags)

    return replay


def figures(summary):
    return [summary[name] for name in ["requests", "clients", "refused", "from"]]


RIGHT = [30, 3, 3, "2022-02-07T21:59:40Z"]


@pytest.mark.parametrize("name", LAYOUTS)
def test_each_layout_is_read_and_its_client_is_named(name, replay):
    layout, field = LAYOUTS[name]
    summary = replay(layout)
    assert (figures(summary), summary["client_fields"][0]) == (RIGHT, field)
    assert (summary["skipped"], summary["warnings"]) == (0, [])


@pytest.mark.parametrize("text", FORMATS)
def test_a_log_format_is_read_as_it_stands_in_a_config(text, replay):
    summary = replay(FORMATS[text], "--log-format", text)
    assert (figures(summary), summary["skipped"], summary["warnings"]) == (RIGHT, 0, [])


@pytest.mark.parametrize(
    "layout",
    [
        f"{ISO} app[web.1]: @P {REST}\n{ISO} heroku[router]: {ROUTER}",
        f"nginx-1  | {PLAIN}\nweb-2    | @P {REST}",
    ],
)
def test_the_lines_of_an_app_behind_a_proxy_in_the_same_log_are_left_out(layout, replay):
    summary = replay(layout)
    assert (figures(summary), summary["repeated"]) == (RIGHT, 30)
    assert "only private addresses" in summary["warnings"][0]


def test_replicas_all_count_and_two_programs_that_may_repeat_each_other_are_named(replay):
    assert replay(f"web-1 | {PLAIN}\nweb-2 | {PLAIN}")["warnings"] == []
    assert "from nginx and web" in replay(f"nginx-1 | {PLAIN}\nweb-1 | {PLAIN}")["warnings"][0]


def test_a_request_counts_once_however_many_lines_mention_it(replay):
    error = '2022/02/07 21:59:@S [error] 7#7: *1 got 502 back, client: @C, server: a, request: "GET /a HTTP/1.1"'
    assert figures(replay(f"{error}\n{PLAIN}")) == RIGHT
    request = f'{FASTIFY},"req":{{"method":"GET","url":"/a","remoteAddress":"@C"}}'
    lines = [f'{{{request},"msg":"incoming request"}}', f'{{{request},"res":{{"statusCode":500}},"msg":"oh"}}']
    assert figures(replay("\n".join(lines)))[:2] == [30, 3]


@pytest.mark.parametrize(
    ("layout", "field"),
    [
        (f"@L @P {REST}", "1"),
        (f'@P - - [{LOCAL}] "GET /a HTTP/1.1" @R 571 "@C" "curl/8"', "8"),
        (line(time=ISO, ip="@P", visitor="@L", request="GET /a HTTP/1.1", status="@R"), "visitor"),
    ],
)
def test_a_second_address_that_could_be_the_client_is_named_with_the_option_that_picks_it(layout, field, replay):
    doubtful = replay(layout)
    assert (doubtful["clients"], f"add --client {field};" in doubtful["warnings"][0]) == (2, True)
    decided = replay(layout, "--client", field)
    assert (figures(decided), decided["warnings"]) == (RIGHT, [])


def test_a_public_proxy_is_believed_only_once_it_is_trusted(replay):
    layout = line(time=ISO, remote_addr="192.0.2.1", http_cf_connecting_ip="@C", request="GET /a HTTP/2", status="@R")
    untrusted = replay(layout)
    assert (untrusted["clients"], untrusted["client_fields"]) == (1, ["remote_addr"])
    assert "http_cf_connecting_ip names another client" in untrusted["warnings"][0]
    assert figures(replay(layout, trusts="192.0.2.0/24")) == RIGHT
    assert figures(replay(layout, "--client", "CF-Connecting-IP")) == RIGHT


def with_headers(peer, headers):
    return line(time=ISO, req={"method": "GET", "url": "/a", "headers": headers, "remoteAddress": peer}, status="@R")


@pytest.mark.parametrize(
    ("header", "value"),
    [
        ("Fly-Client-IP", "@C"),
        ("CloudFront-Viewer-Address", "@C:4433"),
        ("CloudFront-Viewer-Address", "::ffff:@C:4433"),
        ("Forwarded", "for=@C"),
        ("Forwarded", 'for=_hidden, proto=https;For="[::ffff:@C]:80"'),
    ],
)
def test_a_proxys_own_header_is_warned_of_then_read_and_suggested(header, value, replay):
    layout, field = with_headers("192.0.2.1", {header.lower(): value}), f"req.headers.{header.lower()}"
    (warning,) = replay(layout)["warnings"]
    assert "private does not cover them" in warning
    assert warning.endswith(f"add --client {field}")
    for summary in [replay(layout, "--suggest", "--client", header), replay(layout, "--suggest", trusts="1")]:
        assert (figures(summary), summary["client_fields"][0], summary["warnings"]) == (RIGHT, field, [])
        assert f'client_ip_header: "{header}"' in summary["suggestions"]["yaml"]


def test_a_suggestion_trusts_the_proxy_whose_word_was_taken(tmp_path):
    def settings(layout, *flags):
        (tmp_path / "access.log").write_text(log_of(layout))
        summary = ratewell_json("replay", "--suggest", tmp_path / "access.log", *flags)
        return yaml.safe_load(summary["suggestions"]["yaml"]).get("ratewell")

    assert settings(f"{ISO} heroku[router]: {ROUTER}") == {"trusted_proxies": "private"}
    assert settings(f'@P {REST} "@C"', "--client", "10") == {"trusted_proxies": "private"}
    assert settings(PLAIN) is None


def test_the_header_that_a_config_names_comes_before_any_other(write_config, tmp_path):
    (tmp_path / "access.log").write_text(
        log_of(with_headers("@P", {"x-forwarded-for": "192.0.2.1", "forwarded": "for=@C"}))
    )
    config = write_config(rate_limit="100/minute", ratewell={"client_ip_header": "Forwarded"})
    summary = ratewell_json("replay", "--suggest", "--config", config, tmp_path / "access.log")
    assert (summary["clients"], summary["client_fields"][0], summary["warnings"]) == (3, "req.headers.forwarded", [])
    assert summary["suggestions"]["yaml"].count("client_ip_header") == 1


def test_a_list_that_ends_in_a_public_proxy_needs_more_trust_and_no_other_field(replay):
    layout = f"{ISO} heroku[router]: {ROUTER.replace('@C', '@C,192.0.2.1')}"
    assert replay(layout)["warnings"][0].endswith("give --trusted-proxies their networks or their number")
    # As in the app, the router is one of the proxies.
    assert figures(replay(layout, trusts="2")) == RIGHT


@pytest.mark.parametrize("route", [{"routeKey": "GET /a"}, {"routeKey": "ANY /{proxy+}", "path": "/a"}], ids=str)
def test_api_gateways_route_stands_for_a_path_that_is_not_logged(route, replay):
    assert figures(replay(line(ip="@C", requestTime=LOCAL, httpMethod="GET", **route, status="@R"))) == RIGHT


def test_a_server_that_has_found_the_client_itself_gets_no_warning(replay):
    assert replay(f'{PLAIN} "@C, 192.0.2.1"')["warnings"] == []


@pytest.mark.parametrize(("line_end", "encoding"), [("\r\n", "utf-16"), ("\r", "utf-8-sig")])
def test_a_log_is_read_however_it_was_saved(line_end, encoding, tmp_path):
    (tmp_path / "access.log.gz").write_bytes(gzip.compress(log_of(PLAIN).replace("\n", line_end).encode(encoding)))
    assert figures(ratewell_json("replay", "--rate", "12/minute", tmp_path / "access.log.gz")) == RIGHT


@pytest.mark.parametrize(
    ("layout", "flags", "reason"),
    [
        ('starting\n@C [02/07/2022 21:59:@S] "GET /a HTTP/1.1" @R', [], "Line 2 has no date and time in a known form"),
        ('INFO:     @C:5000 - "GET /a HTTP/1.1" @R OK', [], "Line 1 has no time"),
        (line(time=ISO, ip="@C", action="GET /a"), [], "has no request and status in a known form"),
        (line(time=ISO, host="@C", request="GET /a HTTP/1.1"), [], "no IP address that is known to be the client's"),
        (f"[{CADDY},{CADDY}]", [], "jq -c"),
        ("BZh91AY\0\0", [], "neither text nor gzip"),
        (PLAIN, ["--log-format", '$remote_addr - - [$time_local] $status "$request"'], "has no $status as"),
        (PLAIN, ["--log-format", "combined"], "the format's text, not its name"),
        (PLAIN, ["--log-format", "$remote_addr $time_local"], "--log-format has no request"),
        (PLAIN, ["--client", "4"], "no line has an address there. Some are in column 1"),
    ],
)
def test_a_refusal_gives_the_true_reason(layout, flags, reason, tmp_path):
    (tmp_path / "access.log").write_text(log_of(layout))
    assert reason in ratewell("replay", "--rate", "1/hour", tmp_path / "access.log", *flags, status=1).stderr
