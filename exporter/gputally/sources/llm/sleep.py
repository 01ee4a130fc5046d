"""Decides when a llama-server with a sleep limit may be read, so that we do not keep it awake.

/metrics and /slots wake a model and restart its idle timer. So after a read that shows no work, we make none
for its whole limit. If it is still awake then, someone has used it, and we read again.
"""

MARGIN_SECONDS = 0.25  # time for the server to report that it sleeps
FIRST_GUESS_SECONDS = 60.0
LAST_GUESS_SECONDS = 3840.0


class SleepGuard:
    """The timing for one model. `limit` is its idle time before sleep, or None if that is unknown."""

    def __init__(self) -> None:
        self._quiet_since: float | None = None
        self._guess: float | None = None  # our guess at the limit, if it sleeps and we were not told when

    @property
    def guessing(self) -> bool:
        return self._guess is not None

    def may_read(self, now: float, limit: float | None) -> bool:
        end = self._end_of_silence(limit)
        return end is None or now >= end

    def note_read(self, now: float, *, active: bool) -> None:
        if self._guess and not active and self._quiet_since is not None:
            self._guess = min(2 * self._guess, LAST_GUESS_SECONDS)
        self._quiet_since = None if active else now

    def note_asleep(self, limit: float | None) -> None:
        self._quiet_since = None
        self._guess = None if limit else self._guess or FIRST_GUESS_SECONDS

    def look_again(self, now: float, limit: float | None) -> float | None:
        """When to poll next.

        A model that was used must be read before it sleeps, or its tokens count late.
        """
        moments = (self._end_of_silence(limit), limit and now + max(limit / 2, MARGIN_SECONDS))
        return min((moment for moment in moments if moment), default=None)

    def _end_of_silence(self, limit: float | None) -> float | None:
        limit = limit or self._guess
        return self._quiet_since + limit + MARGIN_SECONDS if limit and self._quiet_since is not None else None
