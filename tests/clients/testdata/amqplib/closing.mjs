// Checks that amqplib closes cleanly with frames still on their way: its close
// overtakes what the channels have queued, which it then goes on writing.
import assert from "node:assert/strict";
import amqp from "amqplib";

const rounds = 100;

function publish(channel, queue, count) {
  for (let i = 0; i < count; i++) channel.sendToQueue(queue, Buffer.alloc(1024));
}

const checks = {
  async after_publishes(connection, channel, queue) {
    publish(channel, queue, 100);
    await connection.close();
  },

  async after_acks(connection, channel, queue) {
    publish(channel, queue, 50);
    const messages = [];
    await new Promise((resolve) => {
      channel.consume(queue, (message) => messages.push(message) === 50 && resolve());
    });
    for (const message of messages) channel.ack(message);
    await connection.close();
  },
};

for (const [name, check] of Object.entries(checks)) {
  const failures = [];
  for (let round = 0; round < rounds; round++) {
    const connection = await amqp.connect(process.env.AMQP_URL, { noDelay: true });
    const socket = connection.connection.stream;
    const gone = new Promise((resolve) => socket.on("close", resolve));
    socket.on("error", (error) => failures.push(error.code));
    connection.on("error", (error) => failures.push(error.message));
    const channel = await connection.createChannel();
    await check(connection, channel, (await channel.assertQueue("", { exclusive: true })).queue);
    await gone;
  }
  assert.deepEqual(failures, [], `${name}: ${failures.length} errors in ${rounds} rounds`);
  console.log(name);
}
