"""The settings, and the views that the apps of Django and DRF have in common."""

import common
import django
from django.conf import settings
from django.http import HttpResponse, JsonResponse, StreamingHttpResponse
from django.urls import path

import ratewell.django

LIMITS, CORS = "ratewell.django.RateLimitMiddleware", "corsheaders.middleware.CorsMiddleware"


def configure(urls, **more):
    settings.configure(
        ROOT_URLCONF=urls,
        ALLOWED_HOSTS=["*"],
        MIDDLEWARE={None: [LIMITS], "callback": [CORS, LIMITS], "handler": [LIMITS, CORS]}[common.IN_CODE],
        CORS_ALLOWED_ORIGINS=[common.ORIGIN],
        RATEWELL={"limit": common.limit, **common.with_refusals(response=lambda: JsonResponse({"error": "later"}))},
        **more,
    )
    django.setup()


def respond(status, body):
    return (JsonResponse if isinstance(body, dict) else StreamingHttpResponse)(body, status=status)


def own_refusal(request, exception):
    return JsonResponse({"error": "the app's own"}, status=429)


def admin(request, call):
    return JsonResponse(common.administer(ratewell.django, call, request.GET), safe=False)


urlpatterns = [path("reload", lambda _: HttpResponse(status=common.reload())), path("admin/<call>", admin)]
