"""Real servers on loopback ports, and the load that tests put on them."""
