"""The parts of a response that no framework has a say in."""

import json
from collections.abc import Iterable, Iterator
from typing import Generic, TypeVar

from ratewell import Passage, Verdict

Chunk = TypeVar("Chunk")


def as_body(answer: object) -> tuple[bytes, str] | None:
    """The bytes and content type of what `on_refusal` returned, if that is a bare body."""
    if isinstance(answer, dict | list):
        return json.dumps(answer, default=str).encode(), "application/json"
    if isinstance(answer, str | bytes):
        return answer.encode() if isinstance(answer, str) else answer, "text/plain; charset=utf-8"
    return None


def refusal_status(status: int, verdict: Verdict) -> int:
    """The status for a refusal that the app wrote. It may choose any but a success, which is only a default."""
    return verdict.status_code if status < 300 else status


class FinishingIterable(Generic[Chunk]):
    """A streamed body that finishes its passage when it ends, fails or is closed."""

    def __init__(self, body: Iterable[Chunk], passage: Passage) -> None:
        self._body, self._passage = body, passage

    def __iter__(self) -> Iterator[Chunk]:
        try:
            yield from self._body
        finally:
            self._passage.finish()

    def close(self) -> None:
        try:
            if hasattr(self._body, "close"):
                self._body.close()
        finally:
            self._passage.finish()
