"""The steps from a document to a result. `engine.Engine` runs them, and is what others call."""
