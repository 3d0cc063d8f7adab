"""What several layers share. It imports none of them."""
