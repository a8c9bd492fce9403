"""A Celery application whose worker takes one task at a time."""

import os
import time

from celery import Celery

PREFIX = os.environ["NAME_PREFIX"]

app = Celery("celery_app", broker=os.environ["AMQP_URL"], backend="rpc://")
app.conf.update(
    broker_transport_options={"confirm_publish": True},
    control_exchange=PREFIX,
    task_default_queue=PREFIX,
    task_queue_max_priority=9,
    worker_concurrency=1,
    worker_prefetch_multiplier=1,
)


@app.task
def divide(dividend, divisor):
    return dividend / divisor


@app.task
def clock():
    return time.time()


@app.task(bind=True)
def succeed_on_third_try(task):
    if task.request.retries < 2:
        raise task.retry(countdown=0.1)
    return task.request.retries
