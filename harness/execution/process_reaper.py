"""A script that cleans up after its parent process: `process_reaper.py MARKER_VARIABLE [DIRECTORY...]`.

When its standard input closes, it kills every process whose environment has the variable, and removes the directories.
Without it, Ray's agents and starting workers would outlive a killed driver.
"""

import shutil
import sys
from contextlib import suppress

import psutil

if __name__ == "__main__":
    marker_variable, *directories = sys.argv[1:]
    sys.stdin.read()
    for _ in range(2):  # a process can fork while the list is read
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if marker_variable in process.environ():
                    process.kill()
    for directory in directories:
        shutil.rmtree(directory, ignore_errors=True)
