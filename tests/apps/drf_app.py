from types import SimpleNamespace

import common
import django_site
from django.core.wsgi import get_wsgi_application
from django.urls import path, re_path

django_site.configure(
    __name__,
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    REST_FRAMEWORK={"DEFAULT_AUTHENTICATION_CLASSES": [f"{__name__}.Login"]},
)


class Login:
    def authenticate(self, request):
        name = request.headers.get("X-Login")
        return name and (SimpleNamespace(pk=name, is_authenticated=True), None)

    def authenticate_header(self, request):
        return "X-Login"


# These read the settings, and so the class above, as they load.
from rest_framework.exceptions import Throttled  # noqa: E402
from rest_framework.permissions import IsAuthenticated  # noqa: E402
from rest_framework.views import APIView  # noqa: E402

from ratewell.django import exempt  # noqa: E402
from ratewell.drf import throttle  # noqa: E402


class Answer(APIView):
    def get(self, request):
        return django_site.respond(*common.answer("other", request.rate_limit, request.query_params))

    post = get

    def handle_exception(self, error):
        if common.IN_CODE == "handler" and isinstance(error, Throttled):
            return django_site.own_refusal(self.request, error)
        return super().handle_exception(error)


urlpatterns = [
    *django_site.urlpatterns,
    *[
        path(name, Answer.as_view(throttle_classes=[throttle(rate, **own) for rate, own in limits]))
        for name, limits in common.ENDPOINTS.items()
    ],
    path("private", Answer.as_view(permission_classes=[IsAuthenticated], throttle_classes=[throttle("2/day")])),
    path("exempt", exempt(Answer.as_view())),
    re_path("", Answer.as_view()),
]
if common.IN_CODE == "handler":
    handler429 = django_site.own_refusal
app = get_wsgi_application()
