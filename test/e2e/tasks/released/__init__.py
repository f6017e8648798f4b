"""The examples as they were released. Users have copied them, so they must keep working. Do not edit them."""
