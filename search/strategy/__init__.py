"""The default sampler and stopping rule.

They see only dimensions, costs and learning curves, so a replay table can drive them as well as a
real search can.
"""
