"""What a skill is: its files, manifest, contract, result and archive."""
