"""An adapter for each agent framework. Each is public, and needs the extra of its name."""
