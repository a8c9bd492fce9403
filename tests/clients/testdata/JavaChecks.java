import com.rabbitmq.client.*;
import com.rabbitmq.client.impl.LongStringHelper;
import java.io.IOException;
import java.math.BigDecimal;
import java.util.*;
import java.util.concurrent.*;

/** Checks RabbitMQ's Java client. Each check gets a confirming channel and an empty queue. */
public class JavaChecks {
    static final String MISSING = System.getenv("NAME_PREFIX") + "-missing";

    interface Check {
        void run(Channel channel, String queue) throws Exception;
    }

    public static void main(String[] args) throws Exception {
        var factory = new ConnectionFactory();
        factory.setUri(System.getenv("AMQP_URL"));
        factory.setAutomaticRecoveryEnabled(false);
        try (var connection = factory.newConnection()) {
            run(connection, "confirms", JavaChecks::confirms);
            run(connection, "headers", JavaChecks::headers);
            run(connection, "large_body", JavaChecks::largeBody);
            run(connection, "returns", JavaChecks::returns);
            run(connection, "prefetch", JavaChecks::prefetch);
            run(connection, "redelivery", JavaChecks::redelivery);
            run(connection, "channel_error", JavaChecks::channelError);
            run(connection, "rpc", JavaChecks::rpc);
            run(connection, "stream", JavaChecks::stream);
        }
    }

    static void run(Connection connection, String name, Check check) throws Exception {
        var channel = connection.createChannel();
        channel.confirmSelect();
        check.run(channel, channel.queueDeclare().getQueue());
        System.out.println(name);
    }

    static <T> void expect(T got, T want) {
        if (!Objects.deepEquals(got, want)) {
            throw new AssertionError("got " + got + ", want " + want);
        }
    }

    static void send(Channel channel, String queue, String... bodies) throws Exception {
        for (var body : bodies) {
            channel.basicPublish("", queue, MessageProperties.PERSISTENT_BASIC, body.getBytes());
        }
        channel.waitForConfirmsOrDie();
    }

    static BlockingQueue<Delivery> subscribe(Channel channel, String queue) throws IOException {
        var inbox = new LinkedBlockingQueue<Delivery>();
        channel.basicConsume(queue, false, (tag, delivery) -> inbox.add(delivery), (CancelCallback) tag -> {});
        return inbox;
    }

    static String text(Delivery delivery) {
        return new String(delivery.getBody());
    }

    static void confirms(Channel channel, String queue) throws Exception {
        send(channel, queue, "x".repeat(200).split(""));
        expect(channel.messageCount(queue), 200L);
    }

    static void headers(Channel channel, String queue) throws Exception {
        Map<String, Object> table = Map.of(
                "text", LongStringHelper.asLongString("plain"), "byte", (byte) -1, "short", (short) -2,
                "long", -1L << 40, "float", 0.5f, "double", 0.25, "price", new BigDecimal("1.25"),
                "when", new Date(1_700_000_000_000L), "nested", Map.of("list", List.of(1, true)));
        channel.basicPublish("", queue, new AMQP.BasicProperties.Builder().headers(table).build(), new byte[0]);
        expect(subscribe(channel, queue).take().getProperties().getHeaders(), table);
    }

    static void largeBody(Channel channel, String queue) throws Exception {
        var body = new byte[3 << 20];
        new Random(1).nextBytes(body);
        channel.basicPublish("", queue, null, body);
        expect(subscribe(channel, queue).take().getBody(), body);
    }

    static void returns(Channel channel, String queue) throws Exception {
        var returned = new CompletableFuture<Return>();
        channel.addReturnListener((ReturnCallback) returned::complete);
        channel.basicPublish("", MISSING, true, null, "lost".getBytes());
        expect(returned.get().getReplyCode(), 312);
        expect(new String(returned.get().getBody()), "lost");
    }

    static void prefetch(Channel channel, String queue) throws Exception {
        send(channel, queue, "0", "1", "2", "3", "4");
        channel.basicQos(2);
        var inbox = subscribe(channel, queue);
        var first = inbox.take();
        expect(List.of(text(first), text(inbox.take()), channel.messageCount(queue)), List.of("0", "1", 3L));
        channel.basicAck(first.getEnvelope().getDeliveryTag(), false);
        expect(List.of(text(inbox.take()), channel.messageCount(queue)), List.of("2", 2L));
    }

    static void redelivery(Channel channel, String queue) throws Exception {
        send(channel, queue, "again");
        var inbox = subscribe(channel, queue);
        var first = inbox.take().getEnvelope();
        channel.basicNack(first.getDeliveryTag(), false, true);
        var second = inbox.take();
        expect(List.of(first.isRedeliver(), second.getEnvelope().isRedeliver(), text(second)), List.of(false, true, "again"));
    }

    static void channelError(Channel channel, String queue) {
        try {
            channel.queueDeclarePassive(MISSING);
            throw new AssertionError("found a queue that does not exist");
        } catch (IOException error) {
            var reason = ((ShutdownSignalException) error.getCause()).getReason();
            expect(((AMQP.Channel.Close) reason).getReplyCode(), 404);
        }
    }

    static void rpc(Channel channel, String queue) throws Exception {
        var server = new StringRpcServer(channel.getConnection().createChannel(), queue) {
            @Override
            public String handleStringCall(String request) {
                terminateMainloop();
                return request.toUpperCase(Locale.ROOT);
            }
        };
        var serving = new FutureTask<>(server::mainloop);
        new Thread(serving).start();
        expect(new RpcClient(channel, "", queue).stringCall("ping"), "PING");
        serving.get();
    }

    static void stream(Channel channel, String queue) throws Exception {
        var name = System.getenv("NAME_PREFIX") + "-stream";
        channel.queueDeclare(name, true, false, false, Map.of("x-queue-type", "stream"));
        send(channel, name, "0", "1", "2", "3", "4");
        channel.basicQos(2);
        for (var start : Map.of("first", 0L, 3, 3L, new Date(1_700_000_000_000L), 0L).entrySet()) {
            var inbox = new LinkedBlockingQueue<Delivery>();
            channel.basicConsume(name, false, Map.of("x-stream-offset", start.getKey()),
                (tag, delivery) -> inbox.add(delivery), (CancelCallback) tag -> {});
            for (long offset = start.getValue(); offset < 5; offset++) {
                var delivery = inbox.take();
                expect(delivery.getProperties().getHeaders().get("x-stream-offset"), offset);
                expect(text(delivery), Long.toString(offset));
                channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false);
            }
        }
        channel.queueDelete(name);
    }
}
