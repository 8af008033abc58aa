"""The last module that the fork server imports. Its import does work once that every step would otherwise repeat.

Finding the thread pools of the loaded libraries takes longer than many steps. A library that is loaded later reads its
thread count from the environment.
"""

import gc
import sys

from threadpoolctl import ThreadpoolController

THREADPOOL_CONTROLLER = ThreadpoolController()

if sklearn_parallel := sys.modules.get("sklearn.utils.parallel"):
    sklearn_parallel._get_threadpool_controller()  # scikit-learn caches a controller of its own

gc.freeze()  # otherwise each step's garbage collector would traverse the libraries' objects, and so copy their pages
gc.enable()
