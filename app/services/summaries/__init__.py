"""Writing summaries: `jobs` decides which is due, `summarizer` asks the model, `worker` runs the two."""
