"""The flags for each backend that can run where the test is."""

import os

IN_LAB = "FABPERF_LAB" in os.environ
HOST = "198.18.0.1" if IN_LAB else "127.0.0.1"
QUEUE_PAIRS = ["--transport=verbs", "--transport=rdmacm"]
LIBFABRIC = ["--provider=verbs", "--provider=verbs --endpoint=rdm"] if IN_LAB else ["--provider=tcp", "--provider=shm"]
BACKENDS = QUEUE_PAIRS + LIBFABRIC
