"""The published methods with which stMVC and DeepST are compared.

A neural method is a package. Its `method` module imports `network`, and so torch, only when it is fitted.
"""
