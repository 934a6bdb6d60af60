"""Plans, evidence, decisions and the controller that acts on them."""
