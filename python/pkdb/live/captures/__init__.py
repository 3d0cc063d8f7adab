"""Turns a launch into a script that makes it again without the program, or pkdb."""
