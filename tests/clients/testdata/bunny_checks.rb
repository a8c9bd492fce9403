# Checks Bunny. Each check gets a confirming channel and an empty queue.
require "bunny"

MISSING = "#{ENV.fetch("NAME_PREFIX")}-missing".freeze
Delivery = Struct.new(:info, :properties, :body)

def expect(got, want)
  raise "got #{got.inspect}, want #{want.inspect}" unless got == want
end

def send_all(channel, key, bodies, **options)
  bodies.each { |body| channel.default_exchange.publish(body, routing_key: key, **options) }
  expect channel.wait_for_confirms, true
end

def subscribe(queue)
  Queue.new.tap { |inbox| queue.subscribe(manual_ack: true) { |*parts| inbox << Delivery.new(*parts) } }
end

def confirms(channel, queue)
  send_all channel, queue.name, ["x"] * 200
  expect queue.message_count, 200
end

def headers(channel, queue)
  table = { "text" => "plain", "long" => -2**40, "ratio" => 0.25, "flag" => true, "none" => nil,
            "when" => Time.at(1_700_000_000), "nested" => { "list" => [1, "two"] } }
  send_all channel, queue.name, [""], headers: table, content_type: "text/plain"
  got = subscribe(queue).pop
  expect [got.properties.headers, got.properties.content_type, got.body], [table, "text/plain", ""]
end

def large_body(channel, queue)
  body = Random.bytes(3 << 20)
  send_all channel, queue.name, [body]
  expect subscribe(queue).pop.body.b == body, true
end

def returns(channel, _queue)
  returned = Queue.new
  exchange = channel.direct("amq.direct", no_declare: true)
  exchange.on_return { |info, _properties, body| returned << [info.reply_code, body] }
  exchange.publish("lost", routing_key: MISSING, mandatory: true)
  expect returned.pop, [312, "lost"]
end

def prefetch(channel, queue)
  send_all channel, queue.name, %w[0 1 2 3 4]
  channel.prefetch(2)
  inbox = subscribe(queue)
  first = inbox.pop
  expect [first.body, inbox.pop.body, queue.message_count], ["0", "1", 3]
  channel.ack(first.info.delivery_tag)
  expect [inbox.pop.body, queue.message_count], ["2", 2]
end

def redelivery(channel, queue)
  send_all channel, queue.name, ["again"]
  inbox = subscribe(queue)
  first = inbox.pop
  channel.nack(first.info.delivery_tag, false, true)
  second = inbox.pop
  expect [first.info.redelivered, second.info.redelivered, second.body], [false, true, "again"]
end

def channel_error(channel, _queue)
  channel.queue(MISSING, passive: true)
  raise "found a queue that does not exist"
rescue Bunny::NotFound => e
  expect e.channel_close.reply_code, 404
end

def rpc(channel, queue)
  replies = channel.queue("", exclusive: true)
  send_all channel, queue.name, ["ping"], reply_to: replies.name, correlation_id: "7"
  request = subscribe(queue).pop
  send_all channel, request.properties.reply_to, [request.body.upcase], correlation_id: request.properties.correlation_id
  reply = subscribe(replies).pop
  expect [reply.properties.correlation_id, reply.body], %w[7 PING]
end

$stdout.sync = true
connection = Bunny.new(ENV.fetch("AMQP_URL"), log_file: $stderr, automatically_recover: false).start
%i[confirms headers large_body returns prefetch redelivery channel_error rpc].each do |check|
  channel = connection.create_channel
  channel.confirm_select
  send(check, channel, channel.queue("", exclusive: true))
  puts check
end
connection.close
