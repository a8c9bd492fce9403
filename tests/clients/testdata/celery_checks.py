"""Checks Celery, with a worker started from its command line."""

import json
import subprocess
import time
from unittest import TestCase

from celery_app import PREFIX, app, clock, divide, succeed_on_third_try
from celery_worker import command, worker

expect = TestCase()
WORKER = PREFIX + "@localhost"
PATIENCE_SECONDS = 45


def priorities(backlog):
    ran_at = {priority: result.get(PATIENCE_SECONDS) for priority, result in backlog.items()}
    expect.assertEqual(sorted(ran_at, key=ran_at.get), sorted(backlog, reverse=True))


def results():
    expect.assertEqual(divide.delay(6, 4).get(PATIENCE_SECONDS), 1.5)
    with expect.assertRaises(ZeroDivisionError):
        divide.delay(1, 0).get(PATIENCE_SECONDS)


def retry():
    expect.assertEqual(succeed_on_third_try.delay().get(PATIENCE_SECONDS), 2)


def countdown():
    # The worker holds these unacked, and raises its prefetch by one for each.
    # Unless its running consumer follows, it gets nothing else for an hour.
    distant = [clock.apply_async(countdown=3600) for _ in range(3)]
    expect.assertEqual(divide.delay(6, 3).get(PATIENCE_SECONDS), 2)
    due = time.time() + 1
    expect.assertGreater(clock.apply_async(countdown=1).get(PATIENCE_SECONDS), due - 0.1)
    scheduled = app.control.inspect([WORKER], timeout=PATIENCE_SECONDS).scheduled()[WORKER]
    expect.assertCountEqual([entry["request"]["id"] for entry in scheduled], [result.id for result in distant])


def ping():
    options = ["--json", "--destination", WORKER, "--timeout", str(PATIENCE_SECONDS)]
    answer = subprocess.check_output([*command("celery_app"), "inspect", "ping", *options])
    expect.assertEqual(json.loads(answer), {WORKER: {"ok": "pong"}})


def main():
    backlog = {priority: clock.apply_async(priority=priority) for priority in (1, 9, 0, 5, 3)}
    with worker("celery_app", WORKER):
        priorities(backlog)
        print("priorities")
        for check in results, retry, countdown, ping:
            check()
            print(check.__name__)
    with app.connection() as connection:
        connection.default_channel.queue_delete(PREFIX)
        connection.default_channel.exchange_delete(PREFIX)


main()
