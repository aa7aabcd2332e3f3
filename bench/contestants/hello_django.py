"""A hello view in Django, limited as hello_settings.py says."""

from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponse
from django.urls import path

import hello_settings as settings


def hello(request: HttpRequest) -> HttpResponse:
    return HttpResponse("hello", headers={"Content-Length": "5"})


if settings.LIMITER == "ratewell":
    limit = {"limit": settings.RATE, **settings.OPTIONS}
    settings.configure_django(__name__, MIDDLEWARE=["ratewell.django.RateLimitMiddleware"], RATEWELL=limit)
else:
    settings.configure_django(__name__)
if settings.LIMITER == "peer":
    from django_ratelimit.decorators import ratelimit

    hello = ratelimit(key="ip", rate=f"{settings.LIMIT}/h")(hello)

urlpatterns = [path("", hello)]
app = get_wsgi_application()
