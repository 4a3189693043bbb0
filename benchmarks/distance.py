"""A relay on loopback that makes a server seem far away."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

_READ_BYTES = 1 << 18
_MOST_READS_IN_FLIGHT = 64  # 16 MB, as a wide TCP window would allow.


@contextmanager
def far_away(url: str, round_trip: float) -> Iterator[str]:
    """The URL of the same server, with half of these seconds added each way."""
    port, loop = urlsplit(url).port, asyncio.new_event_loop()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, server = await asyncio.open_connection("127.0.0.1", port, limit=_READ_BYTES)
        await asyncio.gather(_carry(reader, server, round_trip / 2), _carry(answers, writer, round_trip / 2))

    listener = loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1", 0, limit=_READ_BYTES))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    try:
        yield url.replace(f":{port}/", f":{listener.sockets[0].getsockname()[1]}/")
    finally:
        loop.call_soon_threadsafe(listener.close)


async def _carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, delay: float) -> None:
    clock, in_flight = asyncio.get_running_loop().time, asyncio.Queue[tuple[float, bytes]](_MOST_READS_IN_FLIGHT)

    async def take() -> None:
        with suppress(ConnectionError):
            while data := await reader.read(_READ_BYTES):
                await in_flight.put((clock() + delay, data))
        await in_flight.put((clock() + delay, b""))

    taking = asyncio.create_task(take())
    with suppress(ConnectionError):
        while (sent := await in_flight.get())[1]:
            await asyncio.sleep(sent[0] - clock())
            writer.write(sent[1])
            await writer.drain()
    taking.cancel()
    writer.close()
