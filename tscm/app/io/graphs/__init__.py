"""Graph files. Each format has a module that reads and writes a `MarkedGraph`."""
