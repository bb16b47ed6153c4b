"""What people read: progress, summaries and tables."""
