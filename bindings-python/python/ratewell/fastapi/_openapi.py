"""The 429 in the OpenAPI schema of each endpoint that has a limit."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.models import HTTPBase
from fastapi.security.base import SecurityBase

_TOO_MANY_REQUESTS = {
    "description": "Too Many Requests",
    "headers": {"Retry-After": {"description": "Seconds to wait", "schema": {"type": "integer"}}},
}


class Marker(SecurityBase):
    """A dependency cannot declare a response, but one that is a security scheme leaves its name on each operation."""

    model = HTTPBase(scheme="ratewell")
    scheme_name = "ratewell.limited"


def document_refusals(app: FastAPI) -> None:
    """Makes the app's schema show a 429 where it would show the marker."""
    generate = app.openapi

    def openapi() -> dict[str, Any]:
        schema = generate()
        schemes = schema.get("components", {}).get("securitySchemes", {})
        if schemes.pop(Marker.scheme_name, None) is None:
            return schema
        if not schemes:
            del schema["components"]["securitySchemes"]
        for operation in (operation for path in schema["paths"].values() for operation in path.values()):
            security = operation.get("security", []) if isinstance(operation, dict) else []
            others = [requirement for requirement in security if Marker.scheme_name not in requirement]
            if others != security:
                operation["responses"].setdefault("429", _TOO_MANY_REQUESTS)
                del operation["security"]
                operation.update({"security": others} if others else {})
        return schema

    app.openapi = openapi  # type: ignore[method-assign]
