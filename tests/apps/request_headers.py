def header(request, name):
    """From a framework's request, an ASGI scope or a WSGI environ."""
    if not isinstance(request, dict):
        return request.headers.get(name)
    if "wsgi.version" in request:
        return request.get("HTTP_" + name.upper().replace("-", "_"))
    return dict(request["headers"]).get(name.encode(), b"").decode() or None
