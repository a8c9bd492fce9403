"""Checks Qpid Proton. Each check gets a connection, and finds and leaves the queue empty."""

import os
import uuid
from unittest import TestCase

import proton
from proton import Delivery, Message, Timeout
from proton.handlers import MessagingHandler
from proton.reactor import Container, LinkOption
from proton.utils import BlockingConnection

expect = TestCase()
URL = "amqp://guest:guest@" + os.environ["AMQP_ADDRESS"]
QUEUE = "/queues/" + os.environ["QUEUE"]
PLAIN = {"allowed_mechs": "PLAIN", "allow_insecure_mechs": True}


def types(connection):
    properties = {"uuid": uuid.uuid4(), "char": proton.char("ß"), "decimal": proton.decimal64(7), "ubyte": proton.ubyte(200), "symbol": proton.symbol("s")}
    body = {"list": [1, None, 2.5], "array": proton.Array(proton.UNDESCRIBED, proton.Data.INT, 1, 2), "described": proton.Described(proton.symbol("d"), "v")}
    connection.create_sender(QUEUE).send(Message(body, id=uuid.uuid4(), properties=properties, group_id="g", durable=True))
    receiver = connection.create_receiver(QUEUE)
    got = receiver.receive()
    receiver.accept()
    expect.assertEqual((got.body, got.properties, got.group_id, got.durable), (body, properties, "g", True))
    expect.assertEqual({name: type(v) for name, v in got.properties.items()}, {name: type(v) for name, v in properties.items()})


def outcomes(connection):
    unroutable = connection.create_sender("/exchanges/amq.direct/nowhere").send(Message("x"), error_states=[])
    expect.assertEqual(unroutable.remote_state, Delivery.RELEASED)
    connection.create_sender(QUEUE).send(Message("again"))
    receiver = connection.create_receiver(QUEUE)
    expect.assertTrue(receiver.receive().first_acquirer)
    receiver.release(delivered=False)
    expect.assertFalse(receiver.receive().first_acquirer)
    receiver.reject()
    with expect.assertRaises(Timeout):
        receiver.receive(timeout=0.1)


def small_window(connection):
    """The session takes eight small frames at a time, and reads each message as it comes."""
    bodies = [os.urandom(size) for size in (600_000, 10, 30_000)]
    sender = connection.create_sender(QUEUE)
    for body in bodies:
        sender.send(Message(body, inferred=True))
    got = []

    class Reader(proton.Handler):
        encoded = b""

        def on_reactor_init(self, event):
            narrow = event.container.connect(URL, max_frame_size=1024, reconnect=False, **PLAIN)
            session = narrow.session()
            session.incoming_capacity = 8 * 1024
            session.open()
            receiver = session.receiver("narrow")
            receiver.source.address = QUEUE
            receiver.open()
            receiver.flow(len(bodies))

        def on_delivery(self, event):
            delivery = event.delivery
            self.encoded += event.link.recv(delivery.pending) or b""
            if delivery.partial:
                return
            message = Message()
            message.decode(self.encoded)
            got.append(bytes(message.body))
            self.encoded = b""
            event.link.advance()
            delivery.update(Delivery.ACCEPTED)
            delivery.settle()
            if len(got) == len(bodies):
                event.connection.close()

    Container(Reader()).run()
    expect.assertTrue(got == bodies)


class Temporary(LinkOption):
    def apply(self, link):
        link.source.capabilities.put_object(proton.Array(proton.UNDESCRIBED, proton.Data.SYMBOL, proton.symbol("temporary-queue")))


def request_reply(connection):
    replies = connection.create_receiver(None, dynamic=True, options=Temporary())
    connection.create_sender(None).send(Message("pong", address=replies.link.remote_source.address))
    expect.assertEqual(replies.receive().body, "pong")


def transactions(_connection):
    conditions = []

    class Declarer(MessagingHandler):
        def on_start(self, event):
            event.container.declare_transaction(event.container.connect(URL, reconnect=False, **PLAIN), handler=self)

        def on_link_error(self, event):
            conditions.append((event.link.remote_condition.name, event.link.remote_condition.description))
            event.connection.close()

    Container(Declarer()).run()
    expect.assertEqual(conditions, [("amqp:not-implemented", "Transactions not supported")])


def heartbeats(_connection):
    """The client gives up on a broker that is silent for two seconds."""
    idle = BlockingConnection(URL, heartbeat=2, **PLAIN)
    with expect.assertRaises(Timeout):
        idle.wait(lambda: False, timeout=3)
    idle.create_sender(QUEUE).close()
    idle.close()


for check in types, outcomes, small_window, request_reply, transactions, heartbeats:
    opened = BlockingConnection(URL, timeout=20, **PLAIN)
    check(opened)
    opened.close()
    print(check.__name__)
