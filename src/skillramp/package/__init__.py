"""The package format: manifests, contracts, results and archives."""
