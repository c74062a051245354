"""Foldline trains two robot arms to fold a shirt, starting from sewing patterns.

The public functions are in `foldline.api`.
"""

import logging

# Records go to the handlers that a session or the application adds, and never to Python's fallback on stderr.
logging.getLogger(__name__).addHandler(logging.NullHandler())
