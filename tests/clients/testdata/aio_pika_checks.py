"""Checks aio-pika. Each check gets a confirming channel and an empty queue."""

import asyncio
import os
from unittest import TestCase

from aio_pika import Message, connect
from aio_pika.exceptions import ChannelNotFoundEntity, DeliveryError
from aio_pika.patterns import RPC

expect = TestCase()
PREFIX = os.environ["NAME_PREFIX"]


async def send(channel, key, body, **properties):
    return await channel.default_exchange.publish(Message(body, **properties), key)


async def subscribe(queue):
    inbox = asyncio.Queue()
    await queue.consume(inbox.put)
    return inbox.get


async def depth(channel, queue):
    return (await channel.declare_queue(queue.name, passive=True)).declaration_result.message_count


async def confirms(channel, queue):
    answers = await asyncio.gather(*(send(channel, queue.name, b"x") for _ in range(200)))
    expect.assertEqual([answer.name for answer in answers], ["Basic.Ack"] * 200)
    expect.assertEqual(await depth(channel, queue), 200)


async def headers(channel, queue):
    table = {"text": "größe", "long": -(2**40), "flag": True, "nested": {"list": [1, "two"]}}
    await send(channel, queue.name, b"", headers=table, content_type="text/plain")
    got = await queue.get()
    expect.assertEqual((dict(got.headers), got.content_type, got.body), (table, "text/plain", b""))


async def large_body(channel, queue):
    body = os.urandom(3 << 20)
    await send(channel, queue.name, body)
    expect.assertTrue((await queue.get()).body == body)


async def returns(channel, _queue):
    with expect.assertRaises(DeliveryError) as caught:
        await send(channel, PREFIX + "-missing", b"lost")
    expect.assertEqual((caught.exception.frame.reply_code, caught.exception.message.body), (312, b"lost"))


async def prefetch(channel, queue):
    for number in range(5):
        await send(channel, queue.name, b"%d" % number)
    await channel.set_qos(prefetch_count=2)
    receive = await subscribe(queue)
    first, second = await receive(), await receive()
    expect.assertEqual((first.body, second.body, await depth(channel, queue)), (b"0", b"1", 3))
    await first.ack()
    expect.assertEqual(((await receive()).body, await depth(channel, queue)), (b"2", 2))


async def redelivery(channel, queue):
    await send(channel, queue.name, b"again")
    receive = await subscribe(queue)
    first = await receive()
    await first.nack(requeue=True)
    second = await receive()
    expect.assertEqual((first.redelivered, second.redelivered, second.body), (False, True, b"again"))


async def channel_error(channel, _queue):
    with expect.assertRaisesRegex(ChannelNotFoundEntity, "NOT_FOUND - no queue"):
        await channel.declare_queue(PREFIX + "-missing", passive=True)


async def rpc(channel, _queue):
    async def shout(*, text):
        return text.upper()

    endpoint = await RPC.create(channel)
    await endpoint.register(PREFIX + "-shout", shout, auto_delete=True)
    expect.assertEqual(await endpoint.call(PREFIX + "-shout", {"text": "ping"}), "PING")
    await endpoint.close()


async def main():
    async with await connect(os.environ["AMQP_URL"]) as connection:
        for check in confirms, headers, large_body, returns, prefetch, redelivery, channel_error, rpc:
            channel = await connection.channel(on_return_raises=True)
            await check(channel, await channel.declare_queue(exclusive=True))
            print(check.__name__)


asyncio.run(main())
