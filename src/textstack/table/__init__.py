"""Read a file, give each column a role and encode the label."""
