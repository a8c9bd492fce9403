// Checks rhea. Each check gets a connection, and finds and leaves the queue empty.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { on, once } from "node:events";
import rhea from "rhea";

const [host, port] = process.env.AMQP_ADDRESS.split(":");
const queue = `/queues/${process.env.QUEUE}`;

async function send(connection, address, messages) {
  const sender = connection.open_sender(address);
  const accepted = on(sender, "accepted");
  for (const message of messages) {
    while (!sender.sendable()) await once(sender, "sendable");
    sender.send(message);
  }
  for (const _ of messages) await accepted.next();
}

function receive(receiver) {
  const inbox = on(receiver, "message");
  return async () => (await inbox.next()).value[0].message;
}

const checks = {
  async types(connection) {
    const application_properties = { text: "größe", negative: -5, ratio: 0.25, flag: true, when: new Date(1700000000123) };
    const body = { bytes: randomBytes(2 << 20), list: [1, "two", null] };
    await send(connection, queue, [{ body, application_properties, message_id: 7, subject: "s" }]);
    const got = await receive(connection.open_receiver(queue))();
    assert.deepEqual([got.body, got.application_properties, got.message_id, got.subject], [body, application_properties, 7, "s"]);
  },

  async many(connection) {
    const next = receive(connection.open_receiver(queue));
    await send(connection, queue, Array.from({ length: 10000 }, (_, body) => ({ body })));
    for (let body = 0; body < 10000; body++) assert.equal((await next()).body, body);
  },

  async drain(connection) {
    await send(connection, queue, [{ body: 1 }, { body: 2 }]);
    const receiver = connection.open_receiver({ source: queue, credit_window: 0 });
    const bodies = [];
    receiver.on("message", ({ message }) => bodies.push(message.body));
    await once(receiver, "receiver_open");
    receiver.add_credit(10);
    receiver.drain_credit();
    await once(receiver, "receiver_drained");
    assert.deepEqual(bodies, [1, 2]);
  },

  async anonymous(connection) {
    await send(connection, { target: {} }, [{ to: queue, body: "addressed" }]);
    assert.equal((await receive(connection.open_receiver(queue))()).body, "addressed");
  },
};

for (const [name, check] of Object.entries(checks)) {
  const connection = rhea.connect({ host, port, username: "guest", password: "guest", reconnect: false });
  await once(connection, "connection_open");
  await check(connection);
  await once(connection.open_sender(queue), "sender_open"); // The last outcomes go before the close.
  connection.close();
  await once(connection, "connection_close");
  console.log(name);
}
