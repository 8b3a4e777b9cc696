"""Read and check the user's containers, values, gene names and labels."""
