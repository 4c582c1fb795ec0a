"""The default sampler, with promotion, and the stopping rule.

They see only dimensions, costs and learning curves, so a replay table can drive them as well as a
real search can.
"""
