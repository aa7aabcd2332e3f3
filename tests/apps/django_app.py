import functools
import os

import common
import django_site
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path, re_path

from ratewell.django import exempt, limit

django_site.configure(__name__)
IS_ASYNC = "ASYNC_VIEWS" in os.environ


def view(name, *decorators):
    def answer(request):
        return django_site.respond(*common.answer(name, request.rate_limit, request.GET))

    async def answer_async(request):
        return django_site.respond(*await common.answer_async(name, request.rate_limit, request.GET))

    return functools.reduce(lambda inner, outer: outer(inner), decorators[::-1], answer_async if IS_ASYNC else answer)


def login_required(inner):
    def checked(request):
        request.user = request.headers.get("X-Login")
        return inner(request) if request.user else HttpResponse(status=401)

    async def checked_async(request):
        response = checked(request)
        return await response if request.user else response

    return functools.wraps(inner)(checked_async if IS_ASYNC else checked)


urlpatterns = [*django_site.urlpatterns, path("login", view("login"))]
for name, limits in common.ENDPOINTS.items():
    urlpatterns.append(path(name, view(name, *[limit(rate, **own) for rate, own in limits])))
if common.IN_CODE:
    urlpatterns.append(
        path("private", view("private", login_required, limit("2/day", key=lambda request: request.user)))
    )
    urlpatterns.append(path("exempt", view("exempt", exempt)))
if common.IN_CODE == "handler":
    handler429 = django_site.own_refusal
urlpatterns.append(re_path("", view("other")))

app = get_wsgi_application()
asgi_app = get_asgi_application()
