"""The first module that the fork server imports. `forkserver_preload` is the last, and reverts what it does."""

import gc

gc.disable()  # the imports create many objects and little garbage
