"""Each detector looks at one folder of a project, and proposes its check and setup, or None."""
