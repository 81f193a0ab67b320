"""Answer a stream of requests in order, reading ahead no further than a fixed amount."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from typing import TypeVar

from chemscribe.errors import unavailable
from chemscribe.limits import READ_AHEAD

Item = TypeVar("Item")
Result = TypeVar("Result")


async def in_order(
    items: AsyncIterator[Item],
    start: Callable[[Item], Awaitable[asyncio.Future[Result]]],
    size: Callable[[Item], int],
    draining: asyncio.Event,
) -> AsyncGenerator[tuple[Item, asyncio.Future[Result]]]:
    """Yield each item with its finished future. A consumer that stalls, stalls the reading.

    Once `draining` is set, what has started is yielded, and then UNAVAILABLE is raised.
    """
    started: asyncio.Queue[tuple[Item, asyncio.Future[Result]] | None] = asyncio.Queue()
    ahead, room = 0, asyncio.Event()

    async def read() -> None:
        nonlocal ahead
        async for item in items:
            started.put_nowait((item, await start(item)))
            ahead += size(item)
            while ahead >= READ_AHEAD:
                room.clear()
                await room.wait()

    reader, stopper = asyncio.create_task(read()), asyncio.create_task(draining.wait())
    reader.add_done_callback(lambda _: started.put_nowait(None))
    stopper.add_done_callback(lambda _: reader.cancel())
    entry = None
    try:
        while entry := await started.get():
            await asyncio.wait([entry[1]])
            yield entry
            ahead -= size(entry[0])
            room.set()
        if reader.cancelled():
            raise unavailable("the server is shutting down")
        reader.result()
    finally:
        reader.cancel()
        stopper.cancel()
        for unsent in [entry, *(started.get_nowait() for _ in range(started.qsize()))]:
            if unsent:
                unsent[1].cancel()
