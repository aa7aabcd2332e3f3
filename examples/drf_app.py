"""An API of Django REST framework's, where each user gets three reports a minute. gunicorn drf_app:app"""

import django
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.urls import path

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["localhost", "127.0.0.1"],
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    MIDDLEWARE=["ratewell.django.RateLimitMiddleware"],
    # By address, before authentication, so that nobody can guess passwords at leisure.
    RATEWELL="1000/minute",
)
django.setup()

# The framework reads the settings as it is imported.
from rest_framework.request import Request  # noqa: E402
from rest_framework.response import Response  # noqa: E402
from rest_framework.views import APIView  # noqa: E402

from ratewell.drf import throttle  # noqa: E402


class Reports(APIView):  # type: ignore[misc]
    throttle_classes = (throttle("3/minute"),)

    def get(self, request: Request) -> Response:
        return Response({"reports": []})


urlpatterns = [path("reports", Reports.as_view())]
app = get_wsgi_application()
