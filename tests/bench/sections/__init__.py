"""One module a section. Each has run(rig), and a docstring of one line for its title."""
