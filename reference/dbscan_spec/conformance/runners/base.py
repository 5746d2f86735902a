"""The interface that all runners implement."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from dbscan_spec.conformance.case import Case
from dbscan_spec.conformance.reply import Reply


class Runner(ABC):
    """An implementation under test, which reports call ``name``."""

    #: Whether :meth:`stop` discards all of the implementation's state.
    can_restart = True
    #: Messages about setup code that did not run. If there are any, a failure is a load error.
    setup_errors: Sequence[str] = ()

    def __init__(self, name: str) -> None:
        self.name = name

    @abstractmethod
    def run_case(self, case: Case, timeout: float) -> Reply:
        """Run the implementation on ``case`` for at most ``timeout`` seconds.

        Raise ``ValueError`` if it cannot be started, or if its interface or output is ambiguous.
        """

    @abstractmethod
    def format_reproduction(self, case: Case) -> str:
        """Return code or a shell command that runs the implementation on ``case``."""

    def get_hints(self) -> list[str]:
        """Return lines of advice to show if the implementation produced no valid reply."""
        return []

    def start(self) -> None:  # noqa: B027
        """Start loading the implementation in the background, if the runner supports that."""

    def submit_case(self, case: Case) -> None:  # noqa: B027
        """Start ``case`` in the background, if supported, ahead of :meth:`run_case`."""

    def is_busy(self) -> bool:
        """Return whether the case passed to :meth:`submit_case` is still running."""
        return False

    def stop(self) -> None:  # noqa: B027
        """Terminate any child processes. The next case restarts the implementation."""
