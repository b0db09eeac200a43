"""Known networks, and data drawn from them."""
