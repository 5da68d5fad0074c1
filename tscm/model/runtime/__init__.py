"""How a model is compiled and run: whole, or a variable and a block of rows at a time."""
