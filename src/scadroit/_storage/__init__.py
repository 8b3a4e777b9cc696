"""Map references, results and models to and from the slots of an AnnData."""
