"""Programs that maintain the repository. They are not shipped, and they never import the tests."""
