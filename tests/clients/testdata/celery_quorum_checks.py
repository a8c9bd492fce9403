"""Checks Celery's native delayed delivery, which publishes each retry with the x-death header of the last."""

from itertools import pairwise
from unittest import TestCase

from celery_quorum_app import COUNTDOWN_SECONDS, PREFIX, RETRIES, app, retry_and_report
from celery_worker import worker

expect = TestCase()
PATIENCE_SECONDS = 75


def retries_with_countdown():
    tries = retry_and_report.delay([]).get(PATIENCE_SECONDS)
    expect.assertEqual(len(tries), 1 + RETRIES)
    for earlier, later in pairwise(tries):
        expect.assertGreater(later["at"] - earlier["at"], COUNTDOWN_SECONDS - 0.1)
        expect.assertCountEqual(later["died_in"], ["celery_delayed_1", "celery_delayed_0"])


def main():
    with worker("celery_quorum_app", PREFIX + "@localhost"):
        retries_with_countdown()
        print("retries_with_countdown")
    with app.connection() as connection:
        connection.default_channel.queue_delete(PREFIX)
        connection.default_channel.exchange_delete(PREFIX)


main()
