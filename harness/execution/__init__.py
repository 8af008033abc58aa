"""The execution of steps: scheduling on the driver, and process isolation on Ray's workers."""
