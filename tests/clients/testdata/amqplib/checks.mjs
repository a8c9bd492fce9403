// Checks amqplib. Each check gets a confirming channel and an empty queue.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { EventEmitter, on, once } from "node:events";
import amqp from "amqplib";

const missing = `${process.env.NAME_PREFIX}-missing`;

async function subscribe(channel, queue, options) {
  const emitter = new EventEmitter();
  const inbox = on(emitter, "message");
  await channel.consume(queue, (message) => emitter.emit("message", message), options);
  return async () => (await inbox.next()).value[0];
}

async function send(channel, queue, bodies, options) {
  for (const body of bodies) channel.sendToQueue(queue, Buffer.from(body), options);
  await channel.waitForConfirms();
}

const depth = async (channel, queue) => (await channel.checkQueue(queue)).messageCount;

const checks = {
  async confirms(channel, queue) {
    await send(channel, queue, Array(200).fill("x"), { persistent: true });
    assert.equal(await depth(channel, queue), 200);
  },

  async headers(channel, queue) {
    const headers = {
      text: "größe", long: -(2 ** 40), ratio: 0.25, flag: true, none: null,
      bytes: Buffer.from([0, 255]), nested: { list: [1, "two"] },
    };
    await send(channel, queue, [""], { headers, contentType: "text/plain" });
    const { properties, content } = await channel.get(queue);
    assert.deepEqual([properties.headers, properties.contentType, content.length], [headers, "text/plain", 0]);
  },

  async large_body(channel, queue) {
    const body = randomBytes(3 << 20);
    await send(channel, queue, [body]);
    assert.ok((await channel.get(queue)).content.equals(body));
  },

  async returns(channel) {
    const returned = once(channel, "return");
    await send(channel, missing, ["lost"], { mandatory: true });
    const [{ fields, content }] = await returned;
    assert.deepEqual([fields.replyCode, `${content}`], [312, "lost"]);
  },

  async prefetch(channel, queue) {
    await send(channel, queue, "01234");
    await channel.prefetch(2);
    const receive = await subscribe(channel, queue);
    const [first, second] = [await receive(), await receive()];
    assert.deepEqual([`${first.content}`, `${second.content}`, await depth(channel, queue)], ["0", "1", 3]);
    channel.ack(first);
    assert.deepEqual([`${(await receive()).content}`, await depth(channel, queue)], ["2", 2]);
  },

  async redelivery(channel, queue) {
    await send(channel, queue, ["again"]);
    const receive = await subscribe(channel, queue);
    const first = await receive();
    channel.nack(first);
    const second = await receive();
    assert.deepEqual([first.fields.redelivered, second.fields.redelivered, `${second.content}`], [false, true, "again"]);
  },

  async channel_error(channel) {
    const failed = once(channel, "error");
    await assert.rejects(channel.checkQueue(missing), /NOT_FOUND - no queue/);
    assert.equal((await failed)[0].code, 404);
  },

  async rpc(channel, queue) {
    const replyTo = "amq.rabbitmq.reply-to";
    const receiveReply = await subscribe(channel, replyTo, { noAck: true });
    await send(channel, queue, ["ping"], { replyTo, correlationId: "7" });
    const { properties, content } = await channel.get(queue);
    await send(channel, properties.replyTo, [`${content}`.toUpperCase()], { correlationId: properties.correlationId });
    const reply = await receiveReply();
    assert.deepEqual([reply.properties.correlationId, `${reply.content}`], ["7", "PING"]);
  },

  async stream(channel) {
    const name = `${process.env.NAME_PREFIX}-stream`;
    await channel.assertQueue(name, { arguments: { "x-queue-type": "stream", "x-max-length-bytes": 2_000_000_000 } });
    await send(channel, name, ["0", "1", "2", "3", "4"]);
    await channel.prefetch(2);
    for (const [start, first] of [["first", 0], [3, 3], [{ "!": "timestamp", value: 1_700_000_000 }, 0]]) {
      const receive = await subscribe(channel, name, { arguments: { "x-stream-offset": start } });
      for (let offset = first; offset < 5; offset++) {
        const message = await receive();
        assert.deepEqual([message.properties.headers["x-stream-offset"], `${message.content}`], [offset, `${offset}`]);
        channel.ack(message);
      }
    }
    await channel.deleteQueue(name);
  },
};

const connection = await amqp.connect(process.env.AMQP_URL);
for (const [name, check] of Object.entries(checks)) {
  const channel = await connection.createConfirmChannel();
  await check(channel, (await channel.assertQueue("", { exclusive: true })).queue);
  console.log(name);
}
await connection.close();
