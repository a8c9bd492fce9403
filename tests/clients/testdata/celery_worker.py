"""Runs a Celery worker from its command line."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from unittest import TestCase


def command(module: str) -> list[str]:
    return [sys.executable, "-B", "-m", "celery", "--app", module]


@contextmanager
def worker(module: str, hostname: str) -> Iterator[None]:
    arguments = ["worker", "--hostname", hostname, "--loglevel", "INFO"]
    process = subprocess.Popen([*command(module), *arguments], stdout=sys.stderr)
    try:
        yield
    finally:
        process.terminate()
        try:
            process.wait(10)
        finally:
            process.kill()
    TestCase().assertEqual(process.returncode, 0)
