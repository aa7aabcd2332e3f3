import common
from django.conf import settings
from django.core.asgi import get_asgi_application
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse, JsonResponse, StreamingHttpResponse
from django.urls import path, re_path

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["*"],
    MIDDLEWARE=["ratewell.django.RateLimitMiddleware"],
    RATEWELL={"limit": common.limit, **common.options},
)


def answer(request, handler):
    return JsonResponse(common.describe(handler, request.rate_limit), status=int(request.GET.get("status", 200)))


urlpatterns = [
    path("stream", lambda _: StreamingHttpResponse(iter(common.CHUNKS))),
    path("reload", lambda _: HttpResponse(status=common.reload())),
    path("login", answer, {"handler": "login"}),
    re_path("", answer, {"handler": "other"}),
]
app = get_wsgi_application()
asgi_app = get_asgi_application()
