# SPDX-License-Identifier: BSD-3-Clause
"""python3 -m sallyport.kubernetes agent | certificate | controller. The chart runs these."""

import importlib
import logging
import os
import signal
import sys
import threading


def _die(failure: threading.ExceptHookArgs) -> None:
    """A program that has lost a thread would look healthy and do only part of its work."""
    logging.critical("a thread failed", exc_info=failure.exc_value)
    os._exit(1)


if sys.argv[1:] not in (["agent"], ["certificate"], ["controller"]):
    sys.exit(__doc__)
logging.basicConfig(format="%(levelname)s %(message)s")
logging.getLogger(__package__).setLevel(logging.INFO)
threading.excepthook = _die
# The first process of a container ignores a signal that it does not handle.
signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
importlib.import_module(f".{sys.argv[1]}", __package__).main()
