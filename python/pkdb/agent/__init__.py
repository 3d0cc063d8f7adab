"""What runs in the program's process. It imports no framework until the program does."""
