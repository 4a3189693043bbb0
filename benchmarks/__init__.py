"""Speed, measured side by side with other loaders."""
