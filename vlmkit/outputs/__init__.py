"""Results, and the files made from them."""
