"""What is learned from Source Sessions: Explorations, digests, Reflections, Probes and promotion."""
