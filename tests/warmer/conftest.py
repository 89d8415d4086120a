import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import forefetch
from forefetch.warmer.limits import WarmLimits
from tests.servers import wait_until


@pytest.fixture
def following(caplog):
    """Runs the warmer in a thread; what it has fetched so far is in the list that it yields."""

    @contextmanager
    def run(model, site, log, **options):
        stop, fetched = threading.Event(), []
        options = {"limits": WarmLimits(rate=100), "on_fetch": fetched.append} | options
        with caplog.at_level(logging.INFO, "forefetch"), ThreadPoolExecutor(1) as thread:
            running = thread.submit(forefetch.warm, model, site, follow=log, stop=stop, **options)
            try:
                wait_until(lambda: running.done() or "Following" in caplog.text, "the warmer", timeout=300)
                yield fetched
            finally:
                stop.set()
                running.result()

    return run
