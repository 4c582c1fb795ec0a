"""From a traced network to a plan of CKKS operations. Nothing here needs SEAL."""
