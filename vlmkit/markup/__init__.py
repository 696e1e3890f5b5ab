"""From a model's markup to a DoclingDocument in page units."""
