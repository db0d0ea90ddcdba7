"""One program in every cell of a grid, and the search for the releases that a project works with."""
