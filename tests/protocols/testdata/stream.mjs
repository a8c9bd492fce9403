// Checks rabbitmq-stream-js-client. Each check gets a new stream.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { EventEmitter, on } from "node:events";
import { setTimeout as pause } from "node:timers/promises";
import { connect, Offset } from "rabbitmq-stream-js-client";

const [hostname, port] = process.env.STREAM_ADDRESS.split(":");
const client = await connect({ hostname, port: Number(port), username: "guest", password: "guest", vhost: "/" });
const GZIP = 1;

function inbox() {
  const emitter = new EventEmitter();
  const events = on(emitter, "message");
  return [(message) => emitter.emit("message", message), async () => (await events.next()).value[0]];
}

async function read(stream, options) {
  const [handle, next] = inbox();
  const consumer = await client.declareConsumer({ stream, offset: Offset.first(), ...options }, handle);
  return [next, consumer];
}

async function expectBodies(next, bodies) {
  for (const body of bodies) assert.equal((await next()).content.toString(), body);
}

const checks = {
  async confirms(stream) {
    const publisher = await client.declarePublisher({ stream });
    let confirmed = 0;
    publisher.on("publish_confirm", (error, ids) => (confirmed += error ? 0 : ids.length));
    for (let i = 0; i < 1000; i++) await publisher.send(Buffer.from(`${i}`), { applicationProperties: { i }, messageProperties: { subject: "s" } });
    while (confirmed < 1000) await pause(5);
    const [next] = await read(stream, { offset: Offset.offset(990n) });
    const { offset, applicationProperties, messageProperties } = await next();
    assert.deepEqual([offset, applicationProperties, messageProperties.subject], [990n, { i: 990 }, "s"]);
  },

  async sub_entries(stream) {
    const publisher = await client.declarePublisher({ stream });
    await publisher.sendSubEntries(["a", "b"].map((body) => ({ content: Buffer.from(body) })));
    await publisher.sendSubEntries(["c", "d"].map((body) => ({ content: Buffer.from(body) })), GZIP);
    await expectBodies((await read(stream))[0], ["a", "b", "c", "d"]);
  },

  async deduplication(stream) {
    const publisher = await client.declarePublisher({ stream, publisherRef: "once" });
    for (const publishingId of [1n, 2n, 2n, 1n, 3n]) await publisher.send(Buffer.from(`${publishingId}`), { publishingId });
    await expectBodies((await read(stream))[0], ["1", "2", "3"]);
    assert.equal(await publisher.getLastPublishingId(), 3n);
  },

  async offsets(stream) {
    await (await client.declarePublisher({ stream })).send(Buffer.from("x"));
    const [next, consumer] = await read(stream, { consumerRef: "audit", singleActive: true });
    await consumer.storeOffset((await next()).offset + 5n);
    while ((await consumer.queryOffset().catch(() => 0n)) !== 5n) await pause(5);
  },

  async filter(stream) {
    const publisher = await client.declarePublisher({ stream }, (message) => message.applicationProperties.colour);
    for (const colour of ["red", "green", "red"]) await publisher.send(Buffer.from(colour), { applicationProperties: { colour } });
    const postFilterFunc = (message) => message.applicationProperties.colour === "red";
    await expectBodies((await read(stream, { filter: { values: ["red"], postFilterFunc, matchUnfiltered: false } }))[0], ["red", "red"]);
  },

  async super_stream(stream) {
    const superStream = `super-${stream}`;
    await client.createSuperStream({ streamName: superStream }, undefined, 3);
    const publisher = await client.declareSuperStreamPublisher({ superStream }, (content) => content.toString());
    const bodies = Array.from({ length: 30 }, (_, i) => `${i}`).sort();
    for (const body of bodies) await publisher.send(Buffer.from(body), {});
    const [handle, next] = inbox();
    await client.declareSuperStreamConsumer({ superStream }, handle);
    const got = [];
    for (const _ of bodies) got.push((await next()).content.toString());
    assert.deepEqual(got.sort(), bodies);
  },
};

for (const [name, check] of Object.entries(checks)) {
  const stream = `s-${randomUUID()}`;
  await client.createStream({ stream });
  await check(stream);
  console.log(name);
}
await client.close();
process.exit();
