"""A TCP relay in front of one of the tests' servers, whose connections can be cut or slowed."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit


class Relay:
    def __init__(self, address):
        """`address` is a URL, or HOST:PORT. `self.address` is the same through the relay."""
        self._address = address
        self._port = urlsplit(address if "//" in address else f"//{address}").port
        self._writers, self._serving = set(), set()
        self.refusing = False
        self.delay = 0
        """Seconds for which each piece of data is held up."""

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        port = self._server.sockets[0].getsockname()[1]
        self.address = self._address.replace(f"127.0.0.1:{self._port}", f"127.0.0.1:{port}")
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.refusing = True
        self.cut()
        await asyncio.gather(*self._serving)

    def cut(self):
        for writer in list(self._writers):
            writer.transport.abort()

    async def _serve(self, reader, writer):
        ours = [writer]
        self._serving.add(task := asyncio.current_task())
        task.add_done_callback(self._serving.discard)
        try:
            with suppress(OSError):
                if not self.refusing:
                    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self._port)
                    ours.append(far_writer)
                    self._writers.update(ours)
                if not self.refusing:  # which may have begun while it connected
                    await asyncio.gather(
                        self._copy(reader, far_writer), self._copy(far_reader, writer)
                    )
        finally:
            self._writers.difference_update(ours)
            for each in ours:
                each.transport.abort()

    async def _copy(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                if self.delay:
                    await asyncio.sleep(self.delay)
                writer.write(data)
                await writer.drain()
        writer.close()
