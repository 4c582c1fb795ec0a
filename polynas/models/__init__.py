"""The families of networks. Layers here know nothing of costs, encryption or parallelism."""
