<?php
// Checks php-amqplib. Each check gets a confirming channel and an empty queue.
require 'PhpAmqpLib/autoload.php';

use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Exception\AMQPProtocolChannelException;
use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;

define('MISSING', getenv('NAME_PREFIX') . '-missing');

function expect($got, $want)
{
    if ($got !== $want) {
        throw new Exception('got ' . var_export($got, true) . ', want ' . var_export($want, true));
    }
}

function send($channel, $key, $bodies, $properties = [])
{
    foreach ($bodies as $body) {
        $channel->basic_publish(new AMQPMessage($body, $properties), '', $key);
    }
    $channel->wait_for_pending_acks();
}

function subscribe($channel, $queue, $noAck = false)
{
    $inbox = new SplQueue();
    $channel->basic_consume($queue, no_ack: $noAck, callback: $inbox->enqueue(...));
    return function () use ($channel, $inbox) {
        while ($inbox->isEmpty()) {
            $channel->wait();
        }
        return $inbox->dequeue();
    };
}

function depth($channel, $queue)
{
    return $channel->queue_declare($queue, passive: true)[1];
}

function confirms($channel, $queue)
{
    $acked = new SplQueue();
    $channel->set_ack_handler($acked->enqueue(...));
    send($channel, $queue, array_fill(0, 200, 'x'));
    expect([count($acked), depth($channel, $queue)], [200, 200]);
}

function headers($channel, $queue)
{
    $table = ['flag' => true, 'long' => -(2 ** 40), 'nested' => ['list' => [1, 'two']], 'none' => null, 'text' => 'größe'];
    send($channel, $queue, [''], ['application_headers' => new AMQPTable($table), 'content_type' => 'text/plain']);
    $got = $channel->basic_get($queue);
    expect($got->get('application_headers')->getNativeData(), $table);
    expect([$got->get('content_type'), $got->getBodySize()], ['text/plain', 0]);
}

function large_body($channel, $queue)
{
    $body = random_bytes(3 << 20);
    send($channel, $queue, [$body]);
    expect($channel->basic_get($queue)->body === $body, true);
}

function returns($channel)
{
    $returned = [];
    $channel->set_return_listener(function ($code, $text, $exchange, $key, $message) use (&$returned) {
        $returned[] = [$code, $text, $message->body];
    });
    $channel->basic_publish(new AMQPMessage('lost'), '', MISSING, mandatory: true);
    $channel->wait_for_pending_acks_returns();
    expect($returned, [[312, 'NO_ROUTE', 'lost']]);
}

function prefetch($channel, $queue)
{
    send($channel, $queue, str_split('01234'));
    $channel->basic_qos(0, 2, false);
    $receive = subscribe($channel, $queue);
    $first = $receive();
    expect([$first->body, $receive()->body, depth($channel, $queue)], ['0', '1', 3]);
    $first->ack();
    expect([$receive()->body, depth($channel, $queue)], ['2', 2]);
}

function redelivery($channel, $queue)
{
    send($channel, $queue, ['again']);
    $receive = subscribe($channel, $queue);
    $first = $receive();
    $first->nack(requeue: true);
    $second = $receive();
    expect([$first->isRedelivered(), $second->isRedelivered(), $second->body], [false, true, 'again']);
}

function channel_error($channel)
{
    try {
        depth($channel, MISSING);
        throw new Exception('found a queue that does not exist');
    } catch (AMQPProtocolChannelException $error) {
        expect($error->getCode(), 404);
    }
}

function rpc($channel, $queue)
{
    $replyTo = 'amq.rabbitmq.reply-to';
    $receiveReply = subscribe($channel, $replyTo, noAck: true);
    send($channel, $queue, ['ping'], ['reply_to' => $replyTo, 'correlation_id' => '7']);
    $request = $channel->basic_get($queue);
    send($channel, $request->get('reply_to'), [strtoupper($request->body)], ['correlation_id' => $request->get('correlation_id')]);
    $reply = $receiveReply();
    expect([$reply->get('correlation_id'), $reply->body], ['7', 'PING']);
}

$url = array_map('rawurldecode', parse_url(getenv('AMQP_URL'))) + ['port' => 5672, 'user' => 'guest', 'pass' => 'guest'];
$connection = new AMQPStreamConnection($url['host'], (int) $url['port'], $url['user'], $url['pass'], substr($url['path'], 1));
foreach (['confirms', 'headers', 'large_body', 'returns', 'prefetch', 'redelivery', 'channel_error', 'rpc'] as $check) {
    $channel = $connection->channel();
    $channel->confirm_select();
    $check($channel, $channel->queue_declare(exclusive: true, auto_delete: false)[0]);
    echo $check, "\n";
}
$connection->close();
