"""Looking at a client, and stepping in, through an adapter's object."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from ratewell import ConfigError, Controls, Gate


class Admin(Controls, ABC):
    """Each call covers all the app's policies and endpoints, or the one that `policy` names."""

    @abstractmethod
    def _gates(self) -> Sequence[Gate]:
        """The gate of each app, having told it of all the app's endpoints, even those that no request has reached."""

    @property
    def gate(self) -> Gate:
        """The app's gate."""
        gate, *others = self._gates()
        if others:
            raise ConfigError("this RateLimit is on several apps, each with a gate of its own")
        return gate
