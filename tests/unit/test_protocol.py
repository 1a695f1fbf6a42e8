import asyncio
import gc
import socket
import struct
import weakref

import uvloop
from fastapi import FastAPI, Request, Response

from nvlink_webhook.runtime.http import Server

app = FastAPI()


@app.post("/")
async def echo(request: Request):
    return Response(await request.body())


def post(body, *headers):
    return b"\r\n".join([b"POST / HTTP/1.1", b"Host: a", b"Content-Length: %d" % len(body), *headers, b"", body])


def talk(conversation, keep_alive=120):
    async def run():
        server = Server(app, "127.0.0.1", 0, timeout_keep_alive=keep_alive)
        serving = asyncio.create_task(server.run_until_stopped())
        reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
        try:
            return await asyncio.wait_for(conversation(reader, writer, server), 30)
        finally:
            writer.close()
            server.should_exit = True
            await serving

    return uvloop.run(run())


def test_pipelined_responses_keep_their_order_and_a_close_loses_nothing():
    large = b"x" * 5_000_000

    async def conversation(reader, writer, _server):
        writer.write(post(b"<first>") + post(b"<second>") + post(large, b"Connection: close"))
        return await reader.read()

    bodies = [each.partition(b"\r\n\r\n")[2] for each in talk(conversation).split(b"HTTP/1.1 200")[1:]]
    assert bodies == [b"<first>", b"<second>", large]


def test_an_interim_response_is_not_held_back():
    async def conversation(reader, writer, _server):
        writer.write(post(b"late", b"Expect: 100-continue", b"Connection: close").removesuffix(b"late"))
        interim = await reader.readuntil(b"\r\n\r\n")
        writer.write(b"late")
        return interim, await reader.read()

    interim, final = talk(conversation)
    assert (interim.split()[1], final.endswith(b"late")) == (b"100", True)


def test_a_connection_that_was_reset_is_let_go():
    async def conversation(reader, writer, server):
        writer.write(post(b"<body>"))
        await reader.readuntil(b"<body>")
        (connection,) = map(weakref.ref, server.server_state.connections)
        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.transport.abort()
        for _ in range(100):
            await asyncio.sleep(0.01)
            if not server.server_state.connections:
                break
        gc.collect()
        return connection()

    assert talk(conversation) is None


def test_an_idle_connection_is_closed_after_the_keep_alive_timeout():
    async def conversation(reader, writer, _server):
        writer.write(post(b"<body>"))
        return await reader.read()

    assert talk(conversation, keep_alive=1).endswith(b"<body>")
