"""Checks pika's blocking adapter. Each check gets a confirming channel and an empty queue."""

import os
from datetime import datetime
from decimal import Decimal
from unittest import TestCase

import pika
from pika.exceptions import ChannelClosedByBroker, NackError, UnroutableError

expect = TestCase()
MISSING = os.environ["NAME_PREFIX"] + "-missing"


def depth(channel, queue):
    return channel.queue_declare(queue, passive=True).method.message_count


def confirms(channel, _queue):
    limit = {"x-max-length": 20, "x-overflow": "reject-publish"}
    queue = channel.queue_declare("", exclusive=True, arguments=limit).method.queue
    for _ in range(20):
        channel.basic_publish("", queue, b"fits")
    with expect.assertRaises(NackError):
        channel.basic_publish("", queue, b"overflows")
    expect.assertEqual(depth(channel, queue), 20)


def headers(channel, queue):
    table = {
        "text": "größe", "long": 2**40, "int": -7, "flag": True, "none": None, "bytes": b"\x00\xff",
        "price": Decimal("1.25"), "when": datetime(2024, 2, 29), "nested": {"list": [1, "two"]},
    }
    sent = pika.BasicProperties(headers=table, content_type="text/plain", delivery_mode=2)
    channel.basic_publish("", queue, b"", sent)
    _, got, body = next(channel.consume(queue))
    expect.assertEqual((vars(got), body), (vars(sent), b""))


def large_body(channel, queue):
    body = os.urandom(3 << 20)
    channel.basic_publish("", queue, body)
    expect.assertTrue(next(channel.consume(queue))[2] == body)


def returns(channel, _queue):
    with expect.assertRaises(UnroutableError) as caught:
        channel.basic_publish("", MISSING, b"lost", mandatory=True)
    [returned] = caught.exception.messages
    expect.assertEqual((returned.method.reply_code, returned.body), (312, b"lost"))


def prefetch(channel, queue):
    for number in range(5):
        channel.basic_publish("", queue, str(number))
    channel.basic_qos(prefetch_count=2)
    deliveries = channel.consume(queue)
    first, second = next(deliveries), next(deliveries)
    expect.assertEqual((first[2], second[2], depth(channel, queue)), (b"0", b"1", 3))
    channel.basic_ack(first[0].delivery_tag)
    expect.assertEqual((next(deliveries)[2], depth(channel, queue)), (b"2", 2))


def redelivery(channel, queue):
    channel.basic_publish("", queue, b"again")
    deliveries = channel.consume(queue)
    first, _, _ = next(deliveries)
    channel.basic_nack(first.delivery_tag, requeue=True)
    second, _, body = next(deliveries)
    expect.assertEqual((first.redelivered, second.redelivered, body), (False, True, b"again"))


def channel_error(channel, _queue):
    with expect.assertRaises(ChannelClosedByBroker) as caught:
        depth(channel, MISSING)
    expect.assertEqual(caught.exception.reply_code, 404)


def rpc(channel, queue):
    def serve(server, _method, request, body):
        reply = pika.BasicProperties(correlation_id=request.correlation_id)
        server.basic_publish("", request.reply_to, body.upper(), reply)

    replies = []
    reply_to = "amq.rabbitmq.reply-to"
    channel.connection.channel().basic_consume(queue, serve, auto_ack=True)
    channel.basic_consume(reply_to, lambda _c, _m, p, b: replies.append((p.correlation_id, b)), auto_ack=True)
    channel.basic_publish("", queue, b"ping", pika.BasicProperties(reply_to=reply_to, correlation_id="7"))
    while not replies:
        channel.connection.process_data_events(time_limit=1)
    expect.assertEqual(replies, [("7", b"PING")])


def stream(channel, _queue):
    name = os.environ["NAME_PREFIX"] + "-stream"
    channel.queue_declare(name, durable=True, arguments={"x-queue-type": "stream", "x-max-age": "1D"})
    for number in range(5):
        channel.basic_publish("", name, str(number))
    channel.basic_qos(prefetch_count=2)
    for start, first in ("first", 0), (3, 3), (datetime(2024, 2, 29), 0):
        deliveries = channel.consume(name, arguments={"x-stream-offset": start})
        for offset in range(first, 5):
            method, properties, body = next(deliveries)
            expect.assertEqual((properties.headers["x-stream-offset"], int(body)), (offset, offset))
            channel.basic_ack(method.delivery_tag)
        channel.cancel()
    channel.queue_delete(name)


def main():
    with pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"])) as connection:
        for check in confirms, headers, large_body, returns, prefetch, redelivery, channel_error, rpc, stream:
            channel = connection.channel()
            channel.confirm_delivery()
            check(channel, channel.queue_declare("", exclusive=True).method.queue)
            print(check.__name__)


main()
