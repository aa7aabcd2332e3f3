"""A slot is held for the whole response, and comes back once however that ends."""

import contextlib
import json

import pytest

from harness.processes import eventually

ENDLESS = "?stream=10000"


@contextlib.contextmanager
def streaming(app, path, **options):
    """Holds a slot, once there is one: a server may learn that a response has ended after its client does."""

    def begin():
        stack.close()
        response = stack.enter_context(app.open(path + ENDLESS, **options))
        assert response.status in (200, 429)
        return response.status == 200 and response.read(1) == b"x"

    with contextlib.ExitStack() as stack:
        eventually(begin, "a slot", 10)
        yield


def assert_has_slots(count, app, path, **options):
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(streaming(app, path, **options))
        refusal = app.request(path, **options)
    assert refusal.status == 429
    assert 1 <= int(refusal.headers["Retry-After"]) <= 30


ENDINGS = {
    "answered": ("", "GET"),
    "streamed": ("?stream=2", "GET"),
    "raised": ("?fail=1", "GET"),
    "head": ("", "HEAD"),
}


def end_a_response(app, path, ending, **options):
    def send():
        # A panic under axum closes the connection.
        with contextlib.suppress(ConnectionError):
            return app.request(path + query, method, **options).status != 429
        return True

    query, method = ENDINGS[ending]
    eventually(send, "a slot", 10)


def test_a_slot_comes_back_once_from_a_stream_that_its_client_leaves(app, client):
    for _ in range(2):
        assert_has_slots(2, app, "/slots", client=client)


def test_a_slot_comes_back_once_however_the_response_ends(app, client):
    with streaming(app, "/slots", client=client):
        for ending in ENDINGS:
            end_a_response(app, "/slots", ending, client=client)
        assert_has_slots(1, app, "/slots", client=client)


@pytest.mark.parametrize("ending", ENDINGS)
def test_an_endpoints_slot_comes_back(coded, client, ending):
    end_a_response(coded, "/slot", ending, client=client)
    assert_has_slots(1, coded, "/slot", client=client)


def test_a_tenants_slot_is_held_across_its_users_and_a_refusal_costs_them_nothing(coded, client, unique):
    def member(user, tenant):
        return {"X-Plan": "streams", "X-Key": json.dumps({"calls": unique + user, "streams": unique + tenant})}

    with streaming(coded, "/", client=client, headers=member("ann", "acme")):
        assert coded.statuses(6, client=client, headers=member("bob", "acme")) == [429] * 6
        assert coded.request(client=client, headers=member("bob", "other")).status == 200
