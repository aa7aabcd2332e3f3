"""gunicorn django_app:app

A site in one file. In a project, MIDDLEWARE and RATEWELL go in settings.py.
"""

from pathlib import Path

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, JsonResponse
from django.urls import path

from ratewell import Gate
from ratewell.django import limit

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["localhost", "127.0.0.1"],
    MIDDLEWARE=["ratewell.django.RateLimitMiddleware"],
    RATEWELL=Gate.from_file(Path(__file__).with_name("ratelimit.yaml")),
)


def search(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"results": []})


@limit("2/hour")
def export(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"started": True})


def health(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"ok": True})


urlpatterns = [path("search", search), path("export", export), path("health", health)]
app = get_wsgi_application()
