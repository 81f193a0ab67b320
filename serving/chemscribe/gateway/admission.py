"""A cap on the work that is inside the gateway, in tokens."""

import asyncio
from collections import deque

from chemscribe.errors import overloaded

# Procedures average 3.3 characters a token. Counting them would make a refusal cost CPU time.
_CHARACTERS_A_TOKEN = 3.3
_LEAST_TOKENS = 32


class Admission:
    """Used from the event loop only."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.used = capacity, 0
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()
        self._typical_seconds = 1.0

    def cost(self, characters: int) -> int:
        """At most half the capacity, so that a long text neither starves nor shuts others out."""
        return min(max(round(characters / _CHARACTERS_A_TOKEN), _LEAST_TOKENS), self.capacity // 2)

    def take(self, cost: int) -> None:
        """Admit now, or refuse with the time in which about a quarter of the work will be done."""
        if self.used + cost > self.capacity:
            raise overloaded(min(max(self._typical_seconds / 4, 0.05), 30))
        self.used += cost

    async def wait(self, cost: int) -> None:
        """Admit in turn, when there is room."""
        turn = asyncio.get_running_loop().create_future()
        self._waiting.append((cost, turn))
        self._admit_waiting()
        try:
            await turn
        except asyncio.CancelledError:
            self.used -= 0 if turn.cancelled() else cost
            self._admit_waiting()
            raise

    def release(self, cost: int, seconds: float) -> None:
        self.used -= cost
        self._typical_seconds += (seconds - self._typical_seconds) / 16
        self._admit_waiting()

    def _admit_waiting(self) -> None:
        while self._waiting:
            cost, turn = self._waiting[0]
            if not turn.cancelled():
                if self.used + cost > self.capacity:
                    return
                self.used += cost
                turn.set_result(None)
            self._waiting.popleft()
