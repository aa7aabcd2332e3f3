"""Django's login signals decide what is a failure, whatever the status."""

import re
import types
from pathlib import Path

import pytest
from django.contrib.auth import authenticate
from django.contrib.auth.views import LoginView
from django.http import HttpResponse
from django.test import Client, override_settings
from django.urls import path

from ratewell import Policy
from ratewell.django import limit


class Backend:
    def authenticate(self, request, username, password):
        key = types.SimpleNamespace(value_to_string=lambda user: username)
        user = types.SimpleNamespace(is_active=True, _meta=types.SimpleNamespace(pk=key), save=lambda **_: None)
        return user if password == "right" else None


class Form(LoginView):
    def render_to_response(self, context):
        return HttpResponse("form")


def without_the_request(request):
    authenticate(**request.POST.dict())
    return HttpResponse("either way")


def recipe():
    """The manual's decorator."""
    manual = (Path(__file__).parents[2] / "docs/reference/python/frameworks.md").read_text(encoding="utf-8")
    names = {"limit": limit}
    exec(re.search(r"### Logins.*?```python\n(.*?)```", manual, re.DOTALL)[1], names)
    return names["guarded"]


@pytest.fixture(params=[["ratewell.django.RateLimitMiddleware"], []], ids=["middleware", "decorator alone"])
def log_in(request):
    per_account = Policy.fixed_window(2, 900).named("account").count_failures("2xx")
    per_address = Policy.fixed_window(5, 900).named("address").count_failures("2xx").key_by("ip")
    guarded = limit([per_account, per_address], key=lambda request: request.POST["username"])
    urls = types.ModuleType("urls")
    urls.urlpatterns = [path("login", guarded(Form.as_view())), path("own", guarded(without_the_request))]
    urls.urlpatterns.append(path("recipe", recipe()(Form.as_view())))
    with override_settings(
        RATEWELL=Policy.fixed_window(100, 60),
        ROOT_URLCONF=urls,
        MIDDLEWARE=["django.contrib.sessions.middleware.SessionMiddleware", *request.param],
        SESSION_ENGINE="django.contrib.sessions.backends.signed_cookies",
        AUTHENTICATION_BACKENDS=[f"{__name__}.Backend"],
    ):
        client = Client()

        def post(username, password, url="/login"):
            client.cookies.clear()
            return client.post(url, {"username": username, "password": password}).status_code

        yield post


@pytest.mark.parametrize("url", ["/login", "/own"])
def test_wrong_passwords_count_though_they_get_a_200(log_in, url):
    assert [log_in("ann", "guess", url) for _ in range(3)] == [200, 200, 429]


def test_right_passwords_are_free_and_clear_the_account_but_not_the_address(log_in):
    assert [log_in("ann", "right") for _ in range(3)] == [302] * 3
    assert [log_in("ann", word) for word in ["guess", "right"] * 5] == [200, 302] * 4 + [200, 429]


def test_the_manuals_recipe_locks_every_spelling_that_django_accepts(log_in):
    assert [log_in("ada", "guess", "/recipe") for _ in range(6)] == [200] * 5 + [429]
    spellings = ["\uff41da", " ada\u3000", "\u00aada", "ADA", "bob"]
    assert [log_in(name, "right", "/recipe") for name in spellings] == [429] * 4 + [302]
