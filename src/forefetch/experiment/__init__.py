"""Reading from the access log what browser rules fetched, and what an experiment says that they gained."""
