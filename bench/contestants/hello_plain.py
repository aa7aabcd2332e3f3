"""A WSGI app and an ASGI app with no framework, limited as hello_settings.py says."""

import hello_settings as settings


def wsgi(environ, start_response):
    start_response("200 OK", [("Content-Type", "text/plain"), ("Content-Length", "5")])
    return [b"hello"]


async def asgi(scope, receive, send):
    if scope["type"] == "http":
        headers = [(b"content-type", b"text/plain"), (b"content-length", b"5")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": b"hello"})


if settings.LIMITER == "ratewell":
    import ratewell.asgi
    import ratewell.wsgi

    wsgi = ratewell.wsgi.RateLimitMiddleware(wsgi, settings.RATE, name="wsgi", **settings.OPTIONS)
    asgi = ratewell.asgi.RateLimitMiddleware(asgi, settings.RATE, name="asgi", **settings.OPTIONS)
