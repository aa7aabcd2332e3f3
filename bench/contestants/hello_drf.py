"""A hello view in Django REST framework, with a throttle as hello_settings.py says."""

from django.core.wsgi import get_wsgi_application
from django.urls import path

import hello_settings as settings

THROTTLES = {"ratewell": ["ratewell.drf.AnonRateThrottle"], "peer": ["rest_framework.throttling.AnonRateThrottle"]}

settings.configure_django(
    __name__,
    # It gives the response a length.
    MIDDLEWARE=["django.middleware.common.CommonMiddleware"],
    RATEWELL={**settings.OPTIONS, "trusted_proxies": 1},
    REST_FRAMEWORK={
        "DEFAULT_AUTHENTICATION_CLASSES": [],
        "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
        "DEFAULT_THROTTLE_CLASSES": THROTTLES.get(settings.LIMITER, []),
        "DEFAULT_THROTTLE_RATES": {"anon": "1000/hour"},
        "NUM_PROXIES": 1,
    },
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
)
app = get_wsgi_application()

# The framework reads the settings as it is imported.
from rest_framework.decorators import api_view  # noqa: E402
from rest_framework.response import Response  # noqa: E402

urlpatterns = [path("", api_view()(lambda request: Response("hello")))]
