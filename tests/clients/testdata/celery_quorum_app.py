"""A Celery application on a quorum queue, which has the broker hold a task through its countdown."""

import os
import time

from celery import Celery, Task

PREFIX = os.environ["NAME_PREFIX"]
RETRIES = 3
# Celery has a queue for each power of two, so this takes a task through two of them.
COUNTDOWN_SECONDS = 3

app = Celery("celery_quorum_app", broker=os.environ["AMQP_URL"], backend="rpc://")
app.conf.update(
    broker_transport_options={"confirm_publish": True},
    control_exchange=PREFIX + "-control",
    task_default_queue=PREFIX,
    task_default_queue_type="quorum",
    # With a direct exchange the worker would hold the task itself.
    task_default_exchange_type="topic",
    worker_concurrency=1,
)


@app.task(bind=True, max_retries=RETRIES)
def retry_and_report(task: Task, earlier_tries: list[dict]) -> list[dict]:
    """Returns when each try began, and the queues in the x-death header that a retry of it would be sent with."""
    headers = task.request.as_execution_options()["headers"] or {}
    deaths = headers.get("x-death", [])
    tries = [*earlier_tries, {"at": time.time(), "died_in": [death["queue"] for death in deaths]}]
    if task.request.retries < RETRIES:
        raise task.retry(args=[tries], countdown=COUNTDOWN_SECONDS)
    return tries
