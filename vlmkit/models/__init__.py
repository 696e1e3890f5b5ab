"""Model families, the graph builder and the export cache."""
