"""Starting a marketplace, and starting or importing skills."""
