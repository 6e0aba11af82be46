"""The Python interface, which `pipeline` exports.

Each function imports its step when called, so that `import pipeline` loads neither torch nor Ray.
"""
