"""Ctrl-C and SIGTERM end a command as a KeyboardInterrupt, so that its drafts are cleared away."""

import signal
import sys
import threading
from typing import Any

_RETRY_SECONDS = 0.02


class Interrupts:
    """Around the one command that a process runs.

    Python raises the interrupt wherever it happens to be. In a destructor, or in a callback from
    the compiler, it is printed and lost, and libraries can then fail with errors of their own.
    So a lost interrupt is raised again, and any error that follows one counts as the interrupt.
    """

    def __init__(self) -> None:
        self.asked = self.lost = self.over = False

    def __enter__(self) -> None:
        sys.unraisablehook = self._unraisable
        signal.signal(signal.SIGTERM, self._stop)
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # as a shell's background jobs have
            signal.signal(signal.SIGINT, self._stop)

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self.over = True
        if self.lost or (self.asked and error):
            raise KeyboardInterrupt from None

    def _stop(self, number: int, frame: object) -> None:
        if self.over:
            return
        if self.lost and sys.exception():  # the drafts may be being cleared away already
            self._retry()
            return
        self.asked, self.lost = True, False
        raise KeyboardInterrupt

    def _retry(self) -> None:
        timer = threading.Timer(_RETRY_SECONDS, signal.raise_signal, [signal.SIGTERM])
        timer.daemon = True
        timer.start()

    def _unraisable(self, unraisable: Any) -> None:
        if isinstance(unraisable.exc_value, KeyboardInterrupt):
            self.lost = True
            self._retry()
        # Objects that an interrupt or a full disk left half made also fail as they are destroyed.
        elif not (self.asked or isinstance(unraisable.exc_value, OSError)):
            sys.__unraisablehook__(unraisable)
