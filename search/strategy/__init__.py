"""The default sampler. Its one model chooses draws, promotions and the trials to stop.

It sees only dimensions, costs and learning curves, so a replay table can drive it as well as a
real search can.
"""
