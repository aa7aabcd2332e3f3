import django
import pytest
from django.conf import settings

import ratewell

settings.configure(
    SECRET_KEY="test",
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=(),
    LANGUAGE_CODE="en",
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    MIDDLEWARE=["ratewell.django.RateLimitMiddleware"],
    LOGGING_CONFIG=None,
)
django.setup()


@pytest.fixture(autouse=True)
def _empty_default_stores():
    ratewell.reset_all()
