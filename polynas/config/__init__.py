"""The one schema that baselines, config files, spaces and bundles share."""
