"""What `import` and `triage` write."""
